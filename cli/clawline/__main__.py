from clawline.main import main

main()
