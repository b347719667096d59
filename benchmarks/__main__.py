import sys
from importlib import import_module

from threadpoolctl import threadpool_limits

for name in sys.argv[1:] or ["engine", "service"]:
    module = import_module(f"benchmarks.{name}")
    print(f"\n## {module.__doc__.splitlines()[0]}\n", flush=True)
    sys.argv = [name]
    with threadpool_limits(1):
        module.main()
