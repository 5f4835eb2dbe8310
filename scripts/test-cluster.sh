#!/usr/bin/env bash
# Runs checks through real Slurm, and through ssh with a link cut, on two hosts that cannot see the repository.
#
#   scripts/test-cluster.sh PATH_TO_SUPERVISOR
set -euo pipefail
scripts=$(dirname "$(realpath "${BASH_SOURCE[0]}")")
# shellcheck source=scripts/scratch.sh
source "$scripts/scratch.sh"
# shellcheck source=scripts/cluster.sh
source "$scripts/cluster.sh"

if ((EUID != 0)); then
  as_root "$scripts/test-cluster.sh" "$@"
  exit
fi
need_programs git bwrap ip hostname setpriv unshare nsenter ssh ssh-keygen sshd munged slurmctld slurmd srun
enter_scratch "${1:-}"
trap 'supervisor stop >/dev/null 2>&1 || true; stop_cluster; clean_up' EXIT

mkdir repo shown
cd repo
# A change whose `value` says `wait` takes until the file `go` is there.
cat >supervisor.toml <<END
[[checks]]
name = "tests"
run = "if grep -q wait value; then echo begun; until test -e $scratch/shown/go; do sleep 0.1; done; fi; ! grep bad value"
END
echo old >value
commit_all

# use_cluster ssh|slurm SLOTS [SETTING]: the setting is for each executor.
use_cluster() {
  supervisor stop >/dev/null
  stop_cluster
  cluster=$scratch/$1
  start_cluster "$1" "$cluster" "$program" "$2" "$scratch/repo" "$scratch/home"
  printf 'gate.reviewers = []\nlimits.checks = 0\nsandbox.read = ["%s"]\n' "$scratch/shown" >"$config"
  sed "/^slots/a ${3:-#}" "$cluster/executors.toml" >>"$config"
}

# new_change NAME VALUE
new_change() {
  echo "$2" >"$(supervisor change new "$1" 2>/dev/null)/value"
}

# verify STATUS NAME
verify() {
  local status=0
  supervisor verify "$2" >"$scratch/$2.log" 2>&1 || status=$?
  ((status == $1)) || die "verify $2 ended with $status, not $1: $(cat "$scratch/$2.log")"
}

has() {
  grep -qF -- "$1" "${2:--}" || die "there is no '$1' in ${2:-the output}"
}

is_waiting() {
  grep -qx begun ".git/supervisor/transcripts/check-$1.log"
}

# has_jobs STATE COUNT
has_jobs() {
  [[ $("$cluster/hub" squeue --noheader --states "$1" | wc -l) == "$2" ]]
}

echo "Slurm: a check passes or fails on a host that cannot see the repository"
use_cluster slurm 4
[[ -z $("$cluster/hub" srun --quiet --chdir / --nodes 2 ls -A "$scratch/repo") ]] || die "a host sees the repository"
supervisor doctor >"$scratch/doctor.log" || true
has "executor slurm: a worker on linux-" "$scratch/doctor.log"
new_change good good
new_change bad bad
verify 0 good
has "on slurm, linux-" "$scratch/good.log"
verify 1 bad

echo "Slurm: six checks queue for four slots on both hosts, which are given back"
sed -i 's/^slots = .*/slots = 6/' "$config"
verifying=()
for name in a b c d e f; do
  new_change "$name" "wait $name"
  verify 0 "$name" &
  verifying+=($!)
done
eventually "four jobs to run" has_jobs running 4
eventually "two jobs to queue" has_jobs pending 2
touch ../shown/go
for pid in "${verifying[@]}"; do wait "$pid"; done
for host in w1 w2; do
  compgen -G "$cluster/home/.local/state/supervisor/worker/*/host-$host" >/dev/null || die "$host ran no check"
done
eventually "the workers to be let go" has_jobs running,pending 0

echo "Slurm: a cancelled job is no failed check"
rm ../shown/go
new_change cancelled "wait cancelled"
verify 0 cancelled &
eventually "the check to start" is_waiting cancelled
job=$("$cluster/hub" squeue --noheader --format %i)
"$cluster/hub" scancel "$job"
has_job_gone() { ! "$cluster/hub" squeue --noheader --format %i | grep -x "$job"; }
eventually "the job to end" has_job_gone
touch ../shown/go
wait $!
supervisor gate-check cancelled --json | has '"standing":"passed"'
supervisor export --blobs | has "failed: its worker was lost"

echo "ssh: when a link is cut, the worker ends its job and another host runs it"
use_cluster ssh 2 'silence = "2s"\nwait = "3s"'
rm ../shown/go
new_change cut "wait cut"
verify 0 cut &
eventually "the check to start" is_waiting cut
has_no_job() { ! compgen -G "$cluster/w1/.local/state/supervisor/host-w1-*/scratch/.tmp*"; }
! has_no_job >/dev/null || die "w1 has no job"
"$cluster/hub" ip link set w1 down
eventually "w1 to end its job" has_no_job
touch ../shown/go
wait $!
has "on w2, linux-" "$scratch/cut.log"

echo "All passed."
