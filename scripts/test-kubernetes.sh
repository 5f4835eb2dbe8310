#!/usr/bin/env bash
# Runs checks in the pods of a real Kubernetes, whose control plane and two nodes are in namespaces on this machine.
# It needs root, cgroup v1, and on PATH etcd and the programs of Kubernetes 1.34, which conda-forge has:
#
#   micromamba create -p DIR -c conda-forge etcd kubernetes-{server,node,client}=1.34
#   PATH=$PATH:DIR/bin scripts/test-kubernetes.sh PATH_TO_SUPERVISOR
set -euo pipefail
self=$(realpath "${BASH_SOURCE[0]}")
# shellcheck source=scripts/scratch.sh
source "$(dirname "$self")/scratch.sh"
# shellcheck source=scripts/cluster.sh
source "$(dirname "$self")/cluster.sh"

PATH=$PATH:/usr/sbin:/sbin
PATIENCE=240
image=example.invalid/worker:test

# add_program PATH NAME: with its libraries.
add_program() {
  install -D "$1" "$dir/image/root/usr/bin/$2"
  ldd "$1" | grep -o '/[^ ]*' | xargs -I{} install -D {} "$dir/image/root{}"
}

# By hand, since there is no registry to pull from. Left to itself it sleeps, and so is each pod's sandbox image too.
make_image() {
  local root=$dir/image/root tool architecture
  mkdir -p "$root"/{usr/bin,etc,root,tmp}
  ln -s usr/bin "$root/bin"
  for tool in $(busybox --list); do ln -s busybox "$root/usr/bin/$tool"; done
  rm -f "$root/usr/bin/busybox"
  install "$(command -v busybox)" "$root/usr/bin/busybox"
  ldd "$root/usr/bin/busybox" 2>/dev/null | grep -o '/[^ ]*' | xargs -I{} install -D {} "$root{}" || true
  add_program "$(command -v bwrap)" bwrap
  add_program "$(command -v git)" git
  add_program "$program" supervisor
  echo 'root:x:0:0::/root:/bin/sh' >"$root/etc/passwd"
  echo 'root:x:0:' >"$root/etc/group"
  tar -C "$root" -cf "$dir/image/layer.tar" .
  architecture=$(uname -m | sed 's/x86_64/amd64/; s/aarch64/arm64/')
  cat >"$dir/image/config.json" <<END
{"architecture": "$architecture", "os": "linux",
 "config": {"Env": ["PATH=/usr/bin", "HOME=/root"], "Cmd": ["sleep", "86400"]},
 "rootfs": {"type": "layers", "diff_ids": ["sha256:$(sha256sum "$dir/image/layer.tar" | cut -d' ' -f1)"]}}
END
  echo "[{\"Config\": \"config.json\", \"RepoTags\": [\"$image\"], \"Layers\": [\"layer.tar\"]}]" >"$dir/image/manifest.json"
  tar -C "$dir/image" -cf "$dir/image.tar" layer.tar config.json manifest.json
  rm -r "$dir/image"
}

has_ready_nodes() {
  [[ $(kubectl get nodes --no-headers | grep -c ' Ready ') == 2 ]]
}

run_hub() {
  local token number
  set_up_hub
  token=$(od -An -N16 -tx1 /dev/urandom | tr -d ' ')
  echo "$token,admin,admin,system:masters" >"$dir/tokens.csv"
  cat >"$KUBECONFIG" <<END
{"apiVersion": "v1", "kind": "Config", "current-context": "test",
 "clusters": [{"name": "test", "cluster": {"server": "https://$hub_address:6443", "insecure-skip-tls-verify": true}}],
 "users": [{"name": "admin", "user": {"token": "$token"}}],
 "contexts": [{"name": "test", "context": {"cluster": "test", "user": "admin"}}]}
END
  openssl genrsa -out "$dir/accounts.key" 2048
  etcd --data-dir "$dir/etcd" --unsafe-no-fsync >"$dir/etcd.log" 2>&1 &
  kube-apiserver --etcd-servers http://127.0.0.1:2379 --cert-dir "$dir/certificates" --bind-address "$hub_address" \
    --advertise-address "$hub_address" --token-auth-file "$dir/tokens.csv" --authorization-mode RBAC \
    --service-account-key-file "$dir/accounts.key" --service-account-signing-key-file "$dir/accounts.key" \
    --service-account-issuer https://hub --service-cluster-ip-range 10.78.0.0/24 --allow-privileged \
    --disable-admission-plugins ServiceAccount --kubelet-preferred-address-types InternalIP >"$dir/api.log" 2>&1 &
  eventually "the API server" kubectl get --raw /readyz
  kube-controller-manager --kubeconfig "$KUBECONFIG" --leader-elect=false --secure-port 0 \
    --flex-volume-plugin-dir "$dir/volume-plugins" >"$dir/controllers.log" 2>&1 &
  kube-scheduler --kubeconfig "$KUBECONFIG" --leader-elect=false --secure-port 0 >"$dir/scheduler.log" 2>&1 &
  for number in 1 2; do
    start_host "$number" "$self" node "$dir" "$number" "${hidden[@]}"
  done
  eventually "the nodes" has_ready_nodes
  touch "$dir/ready"
  wait
}

# Prints the controllers of each hierarchy of cgroup v1, its mount point, and this process's directory in it.
own_cgroups() {
  local controllers path point
  while IFS=: read -r _ controllers path; do
    point=$(findmnt --noheadings --first-only --types cgroup --options "$controllers" --output TARGET) || continue
    [[ -z $controllers ]] || echo "$controllers $point $point${path%/}"
  done </proc/self/cgroup
}

# The node sees a new cgroup as the root of each hierarchy, so that kubelet manages only what is its own.
enter_own_cgroups() {
  local controllers point own file
  while read -r controllers point own; do
    mkdir "$own/$1"
    for file in cpuset.cpus cpuset.mems; do
      [[ ! -e $own/$file ]] || cat "$own/$file" >"$own/$1/$file"
    done
    echo 0 >"$own/$1/cgroup.procs"
  done <"$dir/cgroups"
}

mount_cgroups_afresh() {
  local controllers point own
  umount --recursive --lazy /sys/fs/cgroup
  mount -t tmpfs none /sys/fs/cgroup
  while read -r controllers point own; do
    mkdir "$point"
    [[ $controllers != name=* ]] || controllers=none,$controllers
    mount -t cgroup -o "$controllers" cgroup "$point"
  done <"$dir/cgroups"
}

# Kubelet would set these for the whole machine. It finds them set already, and cannot write any other.
protect_sysctls() {
  local area setting
  for area in vm kernel fs; do
    mount --bind -o ro "/proc/sys/$area" "/proc/sys/$area"
  done
  for setting in vm/overcommit_memory=1 vm/panic_on_oom=0 kernel/panic=10 kernel/panic_on_oops=1 \
    kernel/keys/root_maxkeys=1000000 kernel/keys/root_maxbytes=25000000; do
    echo "${setting#*=}" >"$node/${setting//[\/=]/-}"
    [[ ! -e /proc/sys/${setting%=*} ]] || mount --bind "$node/${setting//[\/=]/-}" "/proc/sys/${setting%=*}"
  done
}

run_node() {
  local number=$1 place socket=/run/containerd/containerd.sock
  node=$dir/w$number
  mkdir -p "$node/cni"
  set_up_host "$@"
  mount_cgroups_afresh
  protect_sysctls
  for place in /run /var/log /var/lib; do
    mount -t tmpfs none "$place"
  done
  mount --make-rshared /
  cat >"$node/cni/pods.conflist" <<END
{"cniVersion": "0.4.0", "name": "pods", "plugins": [
  {"type": "bridge", "bridge": "pods", "ipam": {"type": "host-local", "subnet": "10.79.$number.0/24"}}]}
END
  cat >"$node/containerd.toml" <<END
version = 2
root = "$node/containerd"
[plugins."io.containerd.internal.v1.opt"]
path = "$node/opt"
[plugins."io.containerd.grpc.v1.cri"]
sandbox_image = "$image"
restrict_oom_score_adj = true
disable_apparmor = true
disable_hugetlb_controller = true
cni = { bin_dir = "/usr/lib/cni", conf_dir = "$node/cni" }
END
  cat >"$node/kubelet.json" <<END
{"apiVersion": "kubelet.config.k8s.io/v1beta1", "kind": "KubeletConfiguration",
 "containerRuntimeEndpoint": "unix://$socket", "cgroupDriver": "cgroupfs", "failSwapOn": false,
 "makeIPTablesUtilChains": false, "resolvConf": "", "volumePluginDir": "$node/volume-plugins",
 "featureGates": {"KubeletInUserNamespace": true}, "evictionHard": {"nodefs.available": "0%"},
 "imageGCHighThresholdPercent": 100,
 "authentication": {"anonymous": {"enabled": true}, "webhook": {"enabled": false}},
 "authorization": {"mode": "AlwaysAllow"}}
END
  containerd --config "$node/containerd.toml" >"$node/containerd.log" 2>&1 &
  eventually containerd test -S "$socket"
  ctr --namespace k8s.io images import "$dir/image.tar"
  kubelet --config "$node/kubelet.json" --kubeconfig "$KUBECONFIG" --node-ip "$subnet.$number" >"$node/kubelet.log" 2>&1
}

remove_cgroups() {
  local own
  while read -r _ _ own; do
    find "$own" -maxdepth 1 -name "$(basename "$scratch")-w?" -exec find {} -depth -type d -delete \;
    ! compgen -G "$own/$(basename "$scratch")-w?" >/dev/null || return
  done <"$dir/cgroups"
}

finish() {
  local status=$?
  ((status == 0)) || tail -n 8 "$dir"/log "$dir"/w1/*.log >&2 || true
  supervisor stop >/dev/null 2>&1 || true
  stop_cluster
  (eventually "the nodes' cgroups to empty" remove_cgroups) || status=1
  clean_up
  exit "$status"
}

# use_executor SHELL_COMMAND [SETTING]
use_executor() {
  cat >"$config" <<END
gate.reviewers = []
limits.checks = 0
[executors.pods]
command = ["$dir/hub", "sh", "-c", '''exec $1''']
${2:-}
END
}

# verify STATUS NAME VALUE WORDS
verify() {
  local status=0 said
  echo "$3" >"$(supervisor change new "$2" 2>/dev/null)/value"
  said=$(supervisor verify "$2" 2>&1) || status=$?
  [[ $status == "$1" && $said == *"$4"* ]] || die "verify $2 ended with $status, and said: $said"
}

hub_kubectl() {
  inside "$dir/hub" kubectl "$@"
}

has_no_pods() {
  [[ -z $(hub_kubectl get pods --output name) ]]
}

run_tests() {
  local new_pod before
  ((EUID == 0)) || die "this needs root"
  [[ $(own_cgroups) ]] || die "this needs cgroup v1, whose hierarchies the nodes mount afresh"
  for program in etcd kube-apiserver kube-controller-manager kube-scheduler kubelet kubectl; do
    have "$program" || die "$program is not on PATH; the top of this script says how to get it"
  done
  need_programs git bwrap ip hostname openssl busybox containerd runc
  [[ -x /usr/lib/cni/bridge ]] || die "install Debian's containernetworking-plugins, then run this again"
  enter_scratch "${1:-}"
  dir=$scratch/cluster
  mkdir "$dir" repo
  own_cgroups >"$dir/cgroups"
  trap finish EXIT
  passed=("KUBECONFIG=$dir/kubeconfig")
  before=$(cat /proc/sys/vm/overcommit_memory /proc/sys/kernel/panic{,_on_oops})

  echo "Starting the cluster"
  make_image
  (become_hub "$self" hub "$dir" "$scratch/repo" "$scratch/home") >"$dir/log" 2>&1 &
  cluster_pid=$!
  eventually "the cluster" test -e "$dir/ready"
  cd repo
  printf '[[checks]]\nname = "tests"\nrun = "grep -q good value"\n' >supervisor.toml
  echo old >value
  commit_all
  # shellcheck disable=SC2016 # The executor's shell expands it.
  new_pod='kubectl run "check-$(od -An -N6 -tx1 /dev/urandom | tr -d " ")" --restart=Never --rm --quiet --stdin'
  new_pod+=" --image=$image --image-pull-policy=Never"

  echo "A privileged pod runs checks in our sandbox, and is deleted"
  use_executor "$new_pod --privileged -- supervisor worker"
  verify 0 privileged "good 1" "on pods, linux-"
  supervisor gate-check privileged --json | grep -q '"sandbox":"bubblewrap"' || die "the check had no sandbox"
  verify 1 failing bad "failed with exit status 1"
  eventually "the pods to be deleted" has_no_pods

  echo "A pod without privileges refuses, until it is declared to be the sandbox"
  use_executor "$new_pod -- supervisor worker"
  verify 2 refused "good 2" "is_sandbox = true"
  use_executor "$new_pod -- supervisor worker" "is_sandbox = true"
  verify 0 declared "good 3" "declared to be the sandbox"
  eventually "the pods to be deleted" has_no_pods

  echo "A pod that stays takes workers through kubectl exec"
  hub_kubectl run waiting --image="$image" --image-pull-policy=Never --privileged >/dev/null
  hub_kubectl wait --for=condition=Ready --timeout="${PATIENCE}s" pod/waiting >/dev/null
  use_executor "kubectl exec --stdin waiting -- supervisor worker"
  verify 0 staying "good 4" "on pods, linux-"

  [[ $(cat /proc/sys/vm/overcommit_memory /proc/sys/kernel/panic{,_on_oops}) == "$before" ]] ||
    die "a setting of the machine has changed"
  echo "All passed."
}

case ${1:-} in
  hub)
    dir=$2 hidden=("${@:3}")
    export KUBECONFIG=$dir/kubeconfig HOME=$dir
    run_hub
    ;;
  node)
    dir=$2
    enter_own_cgroups "$(basename "$(dirname "$dir")")-w$3"
    unshare --cgroup "$self" node-in-cgroups "${@:2}"
    ;;
  node-in-cgroups)
    dir=$2
    run_node "${@:3}"
    ;;
  *) run_tests "$@" ;;
esac
