wait(@async error("lost the device"))
