from agentic.cli import main

main(prog_name="agentic")
