"""`python evaluate.py ...` is `cfbench evaluate ...`."""

import sys

from cfbench.cli.main import main

if __name__ == "__main__":
    sys.exit(main(["evaluate", *sys.argv[1:]]))
