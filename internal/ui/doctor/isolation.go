package doctor

import (
	"context"
	"fmt"
	"strings"

	"github.com/rbisect/rbisect/internal/base/isolation"
	"github.com/rbisect/rbisect/internal/base/proc"
)

// CheckIsolation returns the method that trials use, given the requested method ("" to detect one), and the reason why
// requested or a preferred method is unavailable. tempDir is passed to proc.CheckIsolation.
func CheckIsolation(
	ctx context.Context, requestedMethod isolation.Method, tempDir string,
) (isolation.Method, []Problem) {
	const hint = "allow user namespaces (in Docker: --security-opt seccomp=unconfined " +
		"--security-opt apparmor=unconfined; on Ubuntu: sysctl kernel.apparmor_restrict_unprivileged_userns=0), " +
		"and set TMPDIR to a local file system that is not itself an overlay"
	if requestedMethod != "" {
		if err := proc.CheckIsolation(ctx, requestedMethod, tempDir); err != nil {
			message := fmt.Sprintf("the isolation method %s does not work: %v", requestedMethod, err)
			return requestedMethod, []Problem{{Message: message, Hint: "remove the isolation setting", Fatal: true}}
		}
		return requestedMethod, nil
	}
	method, unavailableReasons := proc.DetectIsolation(ctx, tempDir)
	if len(unavailableReasons) == 0 {
		return method, nil
	}
	message := "an isolation method does not work: " + strings.Join(unavailableReasons, "; ")
	return method, []Problem{{Message: message, Hint: hint}}
}

// DescribeIsolation returns the effect of method on writes to the user's files.
func DescribeIsolation(method isolation.Method) string {
	switch method {
	case isolation.Namespace:
		return "trials run at your own paths, and their writes are discarded"
	case isolation.Landlock:
		return "trials run in a copy, and a write outside the copy is denied"
	default:
		return "trials run in a copy, and nothing prevents a write outside the copy"
	}
}
