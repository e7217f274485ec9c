from shunter.shims import main

main()
