#!/bin/bash
# one_node_slurm.sh FOLDER COMMAND...: runs the command beside a Slurm cluster of one node, kept in FOLDER.
# The cluster has a network and processes of its own: it reaches nothing, and ends with the command.
# Needs root, and Debian's slurmctld, slurmd, slurm-client, munge and iproute2.
set -euo pipefail
if [ $$ != 1 ]; then
    exec unshare --net --pid --mount-proc --fork --kill-child bash "$0" "$@"
fi
folder=$1 host=$(hostname -s)
shift
# Without this, Slurm's clients would look for their controller in DNS.
export SLURM_CONF=$folder/slurm.conf
ip link set lo up
ip address add 127.0.0.2/8 dev lo
mkdir -p "$folder/state" "$folder/spool"
cat > "$SLURM_CONF" <<CONF
ClusterName=test
SlurmctldHost=$host(127.0.0.1)
SlurmUser=root
AuthInfo=socket=$folder/munge.socket
StateSaveLocation=$folder/state
SlurmdSpoolDir=$folder/spool
SlurmctldPidFile=$folder/slurmctld.pid
SlurmdPidFile=$folder/slurmd.pid
SlurmctldLogFile=$folder/slurmctld.log
SlurmdLogFile=$folder/slurmd.log
ProctrackType=proctrack/linuxproc
TaskPlugin=task/none
MpiDefault=none
SelectType=select/cons_tres
SelectTypeParameters=CR_CPU
SlurmdParameters=config_overrides
NodeName=$host NodeAddr=127.0.0.1 CPUs=2
PartitionName=test Nodes=ALL Default=YES State=UP
CONF
mungekey --create --keyfile "$folder/munge.key"
munged --force --key-file "$folder/munge.key" --socket "$folder/munge.socket" \
    --pid-file "$folder/munge.pid" --log-file "$folder/munge.log" --seed-file "$folder/munge.seed"
slurmctld
slurmd
timeout 30 bash -c 'until [ "$(sinfo --noheader --format %T)" = idle ]; do sleep 0.2; done'
"$@"
