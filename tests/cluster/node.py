"""One worker node, as `ray.cluster_utils.Cluster` adds them, but in a process of its own so that
it can have its own mounts and variables. `ray start --address` does not run on loopback alone."""

import os
import signal
import sys

from ray._private.node import Node
from ray._private.parameter import RayParams

address, name, cpus, gpus = sys.argv[1:]
sockets = f"{os.environ['RAY_TMPDIR']}/{os.getpid()}"
settings = RayParams(
    gcs_address=address,
    node_ip_address="127.0.0.1",
    node_name=name,
    num_cpus=int(cpus),
    num_gpus=int(gpus),
    object_store_memory=10**8,
    include_log_monitor=False,
    # Nodes that start together would race for Ray's numbered names.
    raylet_socket_name=f"{sockets}.raylet",
    plasma_store_socket_name=f"{sockets}.plasma",
    node_manager_port=0,
    min_worker_port=0,
    max_worker_port=0,
    dashboard_agent_listen_port=None,
)
node = Node(settings, head=False)
print("Ray runtime started")
signal.pause()
