"""The process that starts a local Ray and holds it, so that the driver can meanwhile load data.

`session.Head` runs this file in Ray's quiet environment. Its standard input is a socket, on which
it answers with the address, and whose closing tells it that the driver has gone.
"""

import logging
import os
import shutil
import signal
import sys
import threading


def start(folder: str, cpus: int) -> str:
    import ray
    from ray._private.node import Node
    from ray._private.utils import get_num_cpus

    # The dashboard, the autoscaler and the log relay have no work here, and take two seconds.
    for unused in ("start_api_server", "start_monitor", "start_log_monitor"):
        setattr(Node, unused, lambda *_, **__: None)
    # Ray heeds a container's quota, but not the affinity that Slurm sets.
    quota = int(get_num_cpus(override_docker_cpu_warning=True))
    ray.init(
        address="local",
        num_cpus=max(1, min(quota, cpus)),
        include_dashboard=False,
        logging_level=logging.CRITICAL,
        log_to_driver=False,
        _temp_dir=folder,
        # Tune gives its workers an environment, and so never uses one that was started ahead.
        _system_config={"enable_worker_prestart": False, "prestart_worker_first_driver": False},
    )
    return str(ray.get_runtime_context().gcs_address)


def end_with_driver(line: int, folder: str) -> None:
    try:
        os.read(line, 1)
    finally:
        shutil.rmtree(folder, ignore_errors=True)
        os.killpg(os.getpid(), signal.SIGKILL)


if __name__ == "__main__":
    # Workers inherit standard input, and a trial that read the socket would wait for ever.
    line = os.dup(0)
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    watcher = threading.Thread(target=end_with_driver, args=[line, sys.argv[1]], daemon=True)
    watcher.start()
    os.write(line, f"{start(sys.argv[1], int(sys.argv[2]))}\n".encode())
    watcher.join()
