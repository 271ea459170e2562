"""A training script as the docs show it: with workers, and no `__main__` guard. Prints the rows that it loads."""

import json
import multiprocessing
import sys

from recorder.training import make_loaders

assert multiprocessing.get_start_method() == "forkserver", "needs Python 3.14 or newer"
loaders = make_loaders(sys.argv[1], 8, num_workers=2, image_size=32, collator=lambda samples: len(samples))
print(json.dumps(sum(loaders.train) + sum(loaders.validation)))
