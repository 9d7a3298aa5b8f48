"""The script that a private Ray starts its workers by.

Ray's own imports all of Ray to prepare a runtime environment, of which there is none here, and then
starts Python anew.
"""

import runpy
import sys

if __name__ == "__main__":
    sys.argv = [each for each in sys.argv if not each.startswith("--language=")]
    runpy.run_module("ray._private.workers.default_worker", run_name="__main__")
