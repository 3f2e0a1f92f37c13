# A debug build fails for a target other than the reporter's own, over a function that nothing calls.
CXXFLAGS = -g -O0 --offload-arch=gfx1030 --offload-arch=gfx906 --offload-arch=gfx900

filter.o: filter.hip dot.hpp
	hipcc $(CXXFLAGS) -c filter.hip -o $@
