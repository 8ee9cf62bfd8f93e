"""A SLURM controller and one node, for use inside a network namespace that has only loopback."""

import getpass
import os
import shutil
import socket
import subprocess
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from common import output, wait_for

CONFIG = """
ClusterName=lightsac
SlurmctldHost={host}(127.0.0.1)
SlurmUser={user}
SlurmdUser={user}
AuthType=auth/none
CredType=cred/none
StateSaveLocation={folder}/state
SlurmdSpoolDir={folder}/spool
SlurmctldPidFile={folder}/slurmctld.pid
SlurmdPidFile={folder}/slurmd.pid
SlurmctldLogFile={folder}/slurmctld.log
SlurmdLogFile={folder}/slurmd.log
MailProg=/bin/true
MpiDefault=none
ProctrackType=proctrack/linuxproc
TaskPlugin=task/none
SelectType=select/cons_tres
SelectTypeParameters=CR_CPU
SlurmdParameters=config_overrides
PreemptType=preempt/partition_prio
PreemptMode=REQUEUE
NodeName={host} NodeAddr=127.0.0.1 CPUs=2 RealMemory=16000
PartitionName=low Nodes=ALL PriorityTier=1 Default=YES
PartitionName=graceful Nodes=ALL PriorityTier=1 GraceTime=120
PartitionName=urgent Nodes=ALL PriorityTier=2 PreemptMode=OFF
"""


@contextmanager
def running(folder: Path) -> Iterator[None]:
    if not shutil.which("slurmctld"):
        sys.exit("Install Debian's slurmctld, slurmd and slurm-client first.")
    for name in ("state", "spool"):
        (folder / name).mkdir(parents=True)
    host = socket.gethostname().partition(".")[0]
    (folder / "slurm.conf").write_text(CONFIG.format(host=host, user=getpass.getuser(), folder=folder))
    os.environ["SLURM_CONF"] = str(folder / "slurm.conf")
    daemons = [
        subprocess.Popen([shutil.which(name), "-D"], stderr=subprocess.DEVNULL) for name in ("slurmctld", "slurmd")
    ]
    try:
        wait_for(lambda: any(x.poll() for x in daemons) or "idle" in output("sinfo", check=False))
        assert not any(x.poll() for x in daemons), "".join(log.read_text() for log in folder.glob("*.log"))
        yield
    finally:
        if jobs := daemons[0].poll() is None and output("squeue -h -o %i").split():
            output(f"scancel --full --signal=KILL {' '.join(jobs)}", check=False)
            wait_for(lambda: not output("squeue -h", check=False))
        for daemon in daemons:
            daemon.terminate()
            daemon.wait()
