#!/bin/sh
# usage: cluster.sh DIR COMMAND...
# Starts munge and a one-node Slurm of 16 CPUs from DIR, as the calling user, runs the command, and stops them.
# The test calls it in namespaces of its own, where loopback is the only network and no process outlives it.
set -eu
dir=$1
shift
mkdir -p "$dir/state" "$dir/spool"
chmod 755 "$dir"
cat >"$dir/slurm.conf" <<CONF
ClusterName=test
SlurmctldHost=$(uname -n | cut -d. -f1)(127.0.0.1)
CommunicationParameters=NoCtldInAddrAny,NoInAddrAny
SlurmUser=$(id -un)
SlurmdUser=$(id -un)
AuthInfo=socket=$dir/munge.socket
StateSaveLocation=$dir/state
SlurmdSpoolDir=$dir/spool
SlurmctldPidFile=$dir/slurmctld.pid
SlurmdPidFile=$dir/slurmd.pid
PlugStackConfig=$dir/plugstack.conf
MailProg=/bin/true
ProctrackType=proctrack/pgid
TaskPlugin=task/none
MpiDefault=none
SlurmdParameters=config_overrides
NodeName=node1 NodeAddr=127.0.0.1 CPUs=16
PartitionName=gpu Nodes=node1 Default=YES State=UP
CONF
echo CgroupPlugin=cgroup/v1 >"$dir/cgroup.conf"
export SLURM_CONF="$dir/slurm.conf"

daemons=
start() {
	"$@" >"$dir/$1.log" 2>&1 &
	daemons="$! $daemons"
}
await() {
	for _ in $(seq 300); do
		eval "$1" && return
		sleep 0.1
	done
	tail -n 20 "$dir"/*.log >&2
	exit 1
}
trap 'kill $daemons' EXIT

(umask 077 && head -c 128 /dev/urandom >"$dir/munge.key")
start munged --foreground --socket="$dir/munge.socket" --key-file="$dir/munge.key" --pid-file="$dir/munged.pid" --seed-file="$dir/munge.seed"
await '[ -S "$dir/munge.socket" ]'
start slurmctld -D
start slurmd -D -N node1
await '[ "$(sinfo -h -o %t 2>/dev/null)" = idle ]'
"$@"
