package runner

import (
	"context"
	"fmt"
	"strings"

	"github.com/rbisect/rbisect/internal/base/hint"
	"github.com/rbisect/rbisect/internal/base/isolation"
	"github.com/rbisect/rbisect/internal/base/proc"
)

// chooseIsolation returns the isolation method. Only the first call tests the methods and may prompt the user.
func (r *Runner) chooseIsolation(ctx context.Context) (isolation.Method, error) {
	r.isolation.once.Do(func() {
		r.isolation.method, r.isolation.err = ChooseIsolation(ctx, r.config.Isolation, r.workload.Dir, r.config.Confirm)
	})
	return r.isolation.method, r.isolation.err
}

// ChooseIsolation returns the requested method if it is available, or the best available method if the request is "".
// If none is available, it calls confirm, which may be nil, for permission to build without isolation. tempDir is the
// directory that builds write to.
func ChooseIsolation(
	ctx context.Context, requestedMethod isolation.Method, tempDir string, confirm func(prompt string) bool,
) (isolation.Method, error) {
	switch requestedMethod {
	case isolation.None:
		return requestedMethod, nil
	case isolation.Namespace, isolation.Landlock:
		if err := proc.CheckIsolation(ctx, requestedMethod, tempDir); err != nil {
			return "", hint.WrapError(fmt.Errorf("the isolation method %s does not work here: %w", requestedMethod, err),
				"omit --isolation, and rbisect selects the best method that works")
		}
		return requestedMethod, nil
	}
	method, unavailableErr := proc.DetectIsolation(ctx, tempDir)
	prompt := fmt.Sprintf("This machine cannot isolate builds (%s). They would run in a copy of the project, "+
		"but could change or delete your files through an absolute path or a path that leaves the project.",
		strings.Join(unavailableErr, "; "))
	if err := context.Cause(ctx); err != nil || method != isolation.None {
		return method, err
	} else if confirm == nil || !confirm(prompt) {
		return "", hint.New("no build was run, because builds cannot be isolated on this machine",
			"allow user namespaces, or use Linux 5.19 or later with Landlock; or add --yes to build without isolation")
	}
	return method, nil
}
