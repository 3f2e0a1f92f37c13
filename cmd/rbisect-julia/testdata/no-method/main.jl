scale(x::Int) = 2x
scale([1.0], "a")
