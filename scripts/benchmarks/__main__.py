from .command import main

main(prog_name="scripts/benchmark.py")
