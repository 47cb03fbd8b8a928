"""`python -m ctx_verifier.cli`."""

import sys

from ctx_verifier.cli.main import main

if __name__ == "__main__":
    sys.exit(main())
