from qlassify.cli import main

main()
