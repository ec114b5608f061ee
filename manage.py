#!/usr/bin/env python
from batchops.cli import main

if __name__ == "__main__":
    main()
