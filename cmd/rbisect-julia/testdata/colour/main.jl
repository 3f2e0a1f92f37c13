error("wrong result")
