from sonoprism.cli import main

main()
