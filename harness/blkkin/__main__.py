from blkkin.cli import main

main()
