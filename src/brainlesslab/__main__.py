from brainlesslab.cli.main import main

main()
