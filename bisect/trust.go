package bisect

import "github.com/rbisect/rbisect/repro"

const untrustedWarning = "the repro is marked as untrusted, so it is built in the sandbox; after you have read it, " +
	`add --trust or remove the "untrusted" line from its rbisect.yaml`

// isMarkedUntrusted reports whether r has an untrusted marker that o does not override.
func (o Options) isMarkedUntrusted(r *repro.Repro) bool { return r.Untrusted && !o.Trust }
