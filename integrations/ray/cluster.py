"""A two-node Ray cluster on this machine, which talks to nothing outside it."""

import contextlib
import os
import tempfile
from pathlib import Path
from unittest import mock


@contextlib.contextmanager
def local_cluster():
    with tempfile.TemporaryDirectory() as home:
        # Without this file Ray asks the cloud metadata addresses where it is, even with usage
        # statistics off.
        Path(home, "ray_bootstrap_config.yaml").write_text("provider: {type: local}\n")
        environment = {
            "HOME": home,
            "RAY_USAGE_STATS_ENABLED": "0",
            "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",  # on any system: listen on loopback only
            "PYTHONPATH": str(Path(__file__).parents[2]),
        }
        with mock.patch.dict(os.environ, environment):
            import ray
            from ray.cluster_utils import Cluster

            node = {"num_cpus": 1, "object_store_memory": 100 * 2**20}
            # Cluster refuses to start in loopback mode unless told that it is supported.
            with mock.patch("ray.cluster_utils.cluster_not_supported", False):
                cluster = Cluster(True, head_node_args={**node, "include_dashboard": False})
            try:
                cluster.add_node(**node)
                ray.init(address=cluster.address, log_to_driver=False)
                yield cluster
            finally:
                ray.shutdown()
                cluster.shutdown()
