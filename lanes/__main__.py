from lanes.cli.main import main

main()
