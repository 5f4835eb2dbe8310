#!/usr/bin/env bash
# A cluster on this machine, for tests and benchmarks: a hub and the hosts w1 and w2, each in namespaces of its own.
# It runs until it is killed, and nothing of it outlives that. Slurm needs root.
#
#   scripts/cluster.sh ssh|slurm DIR PATH_TO_SUPERVISOR SLOTS [HIDDEN_DIR]...
#
# Once it is ready, DIR/executors.toml has the tables for a config.toml, and `DIR/hub COMMAND` runs a command on the
# hub. The hosts find each HIDDEN_DIR empty. A script can source this instead, and call `start_cluster` with the same
# arguments, and `stop_cluster` when it ends.
set -euo pipefail
# shellcheck source=scripts/lib.sh
source "$(dirname "${BASH_SOURCE[0]}")/lib.sh"

cluster_script=$(realpath "${BASH_SOURCE[0]}")
subnet=10.77.0
hub_address=$subnet.100

# eventually WHAT COMMAND...
eventually() {
  local what=$1 deadline=$((SECONDS + ${PATIENCE:-60}))
  shift
  until "$@" >/dev/null 2>&1; do
    ((SECONDS < deadline)) || die "gave up waiting for $what"
    sleep 0.05
  done
}

start_cluster() {
  mkdir -p "$2"
  "$cluster_script" "$@" >"$2/log" 2>&1 &
  cluster_pid=$!
  until [[ -e $2/executors.toml ]]; do
    kill -0 "$cluster_pid" 2>/dev/null || die "the cluster did not start: $(tail -n 20 "$2/log")"
    sleep 0.05
  done
}

stop_cluster() {
  [[ ${cluster_pid:-} ]] || return 0
  kill -KILL "$cluster_pid" 2>/dev/null || true
  wait "$cluster_pid" 2>/dev/null || true
  cluster_pid=
}

# The arguments of `unshare` for a machine. One signal to that process ends all that runs there.
machine=(--net --uts --mount --pid --fork --kill-child --mount-proc)

# Runs a command as the first process of the hub, and writes `$dir/hub`.
become_hub() {
  local user=() enter='' own_pid=$BASHPID
  if ((EUID != 0)); then
    user=(--map-current-user --keep-caps)
    enter='--user --preserve-credentials'
  fi
  printf '#!/bin/sh\nexport SLURM_CONF=%q\nexec nsenter --target %d %s --net -- "$@"\n' \
    "$dir/slurm.conf" "$own_pid" "$enter" >"$dir/hub"
  chmod +x "$dir/hub"
  exec unshare "${user[@]}" "${machine[@]}" "$@"
}

set_up_hub() {
  hostname hub
  ip link set lo up
  ip link add lan type bridge
  ip address add "$hub_address/24" dev lan
  ip link set lan up
  printf '127.0.0.1 localhost\n%s hub\n%s.1 w1\n%s.2 w2\n' "$hub_address" "$subnet" "$subnet" >"$dir/hosts"
  mount --bind "$dir/hosts" /etc/hosts
}

has_own_network() {
  [[ $(readlink "/proc/$1/ns/net") != "$(readlink /proc/self/ns/net)" ]]
}

# start_host NUMBER COMMAND...: the command is to call `set_up_host`. The hub's end of its link is called wNUMBER.
start_host() {
  local name=w$1 pid
  shift
  unshare "${machine[@]}" "$@" &
  pid=$!
  eventually "the network of $name" has_own_network "$pid"
  ip link add "$name" type veth peer name eth0 netns "$pid"
  ip link set "$name" master lan up
}

# set_up_host NUMBER [HIDDEN_DIR]...
set_up_host() {
  local hidden
  hostname "w$1"
  eventually "the link of w$1" ip link show eth0
  ip link set lo up
  ip address add "$subnet.$1/24" dev eth0
  ip link set eth0 up
  for hidden in "${@:2}"; do
    mount -t tmpfs none "$hidden"
  done
}

# As a TOML array. No word may hold a single quote.
words() {
  local list
  printf -v list "'%s', " "$@"
  echo "[${list%, }]"
}

ssh_hub() {
  local number ssh=(ssh -F /dev/null -i "$dir/key" -o IdentitiesOnly=yes -o BatchMode=yes -o LogLevel=error
    -o "UserKnownHostsFile=$dir/known_hosts" -l tester -p 2222)
  ssh-keygen -q -t ed25519 -N '' -f "$dir/key"
  ssh-keygen -q -t ed25519 -N '' -f "$dir/host_key"
  echo "* $(cat "$dir/host_key.pub")" >"$dir/known_hosts"
  for number in 1 2; do
    start_host "$number" "$cluster_script" "host-$number" "${arguments[@]}"
  done
  for number in 1 2; do
    eventually "sshd on w$number" "${ssh[@]}" "$subnet.$number" true
    echo "[executors.w$number]"
    echo "command = $(words "$dir/hub" "${ssh[@]}" "$subnet.$number" "$program" worker)"
    echo "slots = $slots_per_host"
  done
}

ssh_host() {
  # An account of its own, so that no login script of the real one runs.
  mkdir -p "$dir/w$1"
  printf 'tester:*:%d:%d::%s:/bin/sh\nsshd:*:65533:65533::/run/sshd:/bin/false\n' "$EUID" "$(id -g)" "$dir/w$1" \
    >"$dir/w$1.passwd"
  mount --bind "$dir/w$1.passwd" /etc/passwd
  mount -t tmpfs none /run
  mkdir -m 755 /run/sshd
  # Bubblewrap refuses an ordinary user who holds capabilities.
  setpriv --inh-caps=-all --ambient-caps=-all -- "$(command -v sshd)" -D -e -f /dev/null -h "$dir/host_key" \
    -o "AuthorizedKeysFile=$dir/key.pub" -o StrictModes=no -o "ListenAddress=$subnet.$1" -o PidFile=none \
    -p 2222 -o MaxStartups=100 -o LogLevel=error
}

has_idle_nodes() {
  [[ $(sinfo --noheader --states idle --format %D) == 2 ]]
}

slurm_hub() {
  local number
  cat >"$dir/slurm.conf" <<END
ClusterName=test
SlurmctldHost=hub($hub_address)
SlurmUser=root
AuthType=auth/munge
AuthInfo=socket=$dir/munge.sock
StateSaveLocation=$dir/state
SlurmdSpoolDir=$dir/spool-%n
SlurmdPidFile=$dir/%n.pid
SlurmctldPidFile=$dir/slurmctld.pid
ProctrackType=proctrack/linuxproc
TaskPlugin=task/none
MpiDefault=none
MailProg=/bin/true
ReturnToService=2
SelectType=select/cons_tres
SelectTypeParameters=CR_CPU
SlurmdParameters=config_overrides
KillWait=2
NodeName=w1 NodeAddr=$subnet.1 CPUs=$slots_per_host
NodeName=w2 NodeAddr=$subnet.2 CPUs=$slots_per_host
PartitionName=all Nodes=ALL Default=YES State=UP
END
  # It uses no cgroups, but slurmd does not start without a choice of plugin.
  echo CgroupPlugin=cgroup/v1 >"$dir/cgroup.conf"
  mkdir -p "$dir/state" "$dir/home"
  (umask 077 && head -c 128 /dev/urandom >"$dir/munge.key")
  munged --foreground --force --key-file "$dir/munge.key" --socket "$dir/munge.sock" --pid-file "$dir/munge.pid" \
    --seed-file "$dir/munge.seed" >&2 &
  eventually munged test -S "$dir/munge.sock"
  slurmctld -D >&2 &
  for number in 1 2; do
    start_host "$number" "$cluster_script" "host-$number" "${arguments[@]}" >&2
  done
  eventually "Slurm's nodes" has_idle_nodes
  # Both hosts have this one home, as on a cluster's shared file system.
  echo "[executors.slurm]"
  echo "command = $(words "$dir/hub" srun --quiet --unbuffered env "HOME=$dir/home" "$program" worker)"
  echo "slots = $slots"
}

slurm_host() {
  mkdir -p "$dir/spool-w$1"
  slurmd -D -N "w$1"
}

main() {
  local part=outside
  case ${1:-} in hub | host-[12]) part=$1 && shift ;; esac
  [[ ${1:-} =~ ^(ssh|slurm)$ && ${4:-} =~ ^[1-9][0-9]*$ && -x $3 ]] ||
    die "usage: scripts/cluster.sh ssh|slurm DIR PATH_TO_SUPERVISOR SLOTS [HIDDEN_DIR]..."
  [[ $1 == ssh || $EUID == 0 ]] || die "Slurm needs root. Run this with sudo."
  PATH=$PATH:/usr/sbin:/sbin
  mkdir -p "$2"
  dir=$(realpath "$2") program=$(realpath "$3") slots=$4 slots_per_host=$((($4 + 1) / 2))
  arguments=("$1" "$dir" "$program" "${@:4}")
  export SLURM_CONF=$dir/slurm.conf
  case $part in
    outside) become_hub "$cluster_script" hub "${arguments[@]}" ;;
    hub)
      set_up_hub
      "$1_hub" >"$dir/executors.draft"
      mv "$dir/executors.draft" "$dir/executors.toml"
      wait
      ;;
    *)
      set_up_host "${part#host-}" "${@:5}"
      "$1_host" "${part#host-}"
      ;;
  esac
}

if [[ ${BASH_SOURCE[0]} == "$0" ]]; then
  main "$@"
fi
