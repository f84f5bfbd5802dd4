from forkcheck.cli import main

main()
