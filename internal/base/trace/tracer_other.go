//go:build !linux || !(amd64 || arm64)

package trace

// Start calls start, since this system has no tracer.
func Start(_ Options, start func()) (finish func() Trace) {
	start()
	return func() Trace { return Trace{Incomplete: "tracing needs Linux on x86-64 or ARM64"} }
}
