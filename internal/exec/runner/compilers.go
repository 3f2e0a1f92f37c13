package runner

import (
	"context"

	"github.com/rbisect/rbisect/internal/base/proc"
	"github.com/rbisect/rbisect/internal/exec/worker"
	"github.com/rbisect/rbisect/internal/input/git"
	"github.com/rbisect/rbisect/internal/toolchain"
	"github.com/rbisect/rbisect/internal/toolchain/built"
)

// A CompilerBuilder builds a compiler's commits where the probes run: on this machine, or on a cluster.
type CompilerBuilder interface {
	// ListRecords lists the builds that used recipe.
	ListRecords(recipe built.Recipe) []built.Record
	// Build builds the compiler that request specifies, like built.Builder.Build.
	Build(ctx context.Context, request built.BuildRequest, onOutput func(line string)) (built.Compiler, error)
	// RegisterToolchain makes t, a toolchain with a compiler from Build, available to probes.
	RegisterToolchain(t toolchain.Toolchain, compiler built.Compiler)
	// MaxConcurrentBuilds returns the number of compilers that can be built concurrently.
	MaxConcurrentBuilds() int
}

// NewCompilerBuilder returns the builder for the compiler repository source. commit is any commit in it.
func (r *Runner) NewCompilerBuilder(source *git.Repo, commit string) CompilerBuilder {
	if r.clusterExecutor != nil {
		return r.clusterExecutor.NewCompilerBuilder(source, commit, r.compilers, !r.config.NoCache)
	}
	box := r.config.Sandbox
	builder := built.Builder{Store: r.compilers, Source: source, Env: worker.DetectMachine(box).Env}
	builder.NewIsolator = func(ctx context.Context) (proc.Isolator, error) {
		method, err := r.chooseIsolation(ctx)
		return proc.Isolator{Method: method, TempDir: r.workload.Dir}, err
	}
	if box != nil {
		builder.Jail, builder.Timeout = box.NewJail, box.Time
	}
	return localCompilers{builder}
}

type localCompilers struct{ built.Builder }

func (l localCompilers) ListRecords(recipe built.Recipe) []built.Record {
	return l.Store.ListRecords(recipe)
}

// RegisterToolchain is a no-op, because local workers share the run's toolchain set.
func (localCompilers) RegisterToolchain(toolchain.Toolchain, built.Compiler) {}

func (localCompilers) MaxConcurrentBuilds() int { return 1 }
