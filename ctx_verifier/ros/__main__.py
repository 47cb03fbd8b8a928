"""`python -m ctx_verifier.ros` is `verifier_node`."""

import sys

from ctx_verifier.ros.main import main

sys.exit(main())
