"""Two Ray nodes of one core each. It prints their address, kills one at a line of input, and ends with its input."""

import sys

from ray.cluster_utils import Cluster

cluster, small = Cluster(), {"num_cpus": 1, "num_gpus": 0, "object_store_memory": 80_000_000}
try:
    cluster.add_node(include_dashboard=False, **small)
    second = cluster.add_node(**small)
    print(cluster.address, flush=True)
    for _ in sys.stdin:
        cluster.remove_node(second, allow_graceful=False)
        print("killed", flush=True)
finally:
    cluster.shutdown()
