println("giving up")
exit(3)
