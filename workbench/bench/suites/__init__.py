"""The benchmarks behind `make bench`.

Each module has `parts(tiny)`, which gives a generator of `Target`s and `Record`s for each part's name.
A generator does nothing until it is read, so any part can run alone.
"""
