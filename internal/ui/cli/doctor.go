package cli

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"strings"

	"github.com/sourcegraph/conc/iter"
	"github.com/spf13/cobra"

	"github.com/rbisect/rbisect/internal/base/hint"
	"github.com/rbisect/rbisect/internal/base/isolation"
	"github.com/rbisect/rbisect/internal/exec/sandbox"
	"github.com/rbisect/rbisect/internal/exec/worker"
	"github.com/rbisect/rbisect/internal/render"
	"github.com/rbisect/rbisect/internal/toolchain"
	"github.com/rbisect/rbisect/internal/ui/doctor"
)

// A doctorHandler implements rbisect doctor.
type doctorHandler struct{ *app }

func newDoctorCommand(h doctorHandler) *cobra.Command {
	return &cobra.Command{
		Use: "doctor [TOOLCHAIN...]", Short: "Check that each toolchain works, and print a hint for each problem",
		Long: `Check that each toolchain works, and print a hint for each problem.

rbisect compiles a small source with each toolchain, and exits with 1 if one of them cannot build it. Without
arguments, it checks all toolchains, and also git, cmake, make and the sandbox, and reports the isolation method.`,
		Example: "  rbisect doctor\n  rbisect doctor rocm-6.4.1",
		RunE:    h.runDoctor,
	}
}

// A diagnosis lists the problems of one toolchain, or of the machine.
type diagnosis struct {
	Name     string           `json:"name"`
	Problems []doctor.Problem `json:"complaints"`
	// Isolation is the method that trials use on the machine.
	Isolation isolation.Method `json:"isolation,omitempty"`
}

func (h doctorHandler) runDoctor(cmd *cobra.Command, names []string) (err error) {
	extensions := h.loadExtensions(cmd.Context())
	defer extensions.Close()
	toolchains := extensions.Toolchains.ListFamily("")
	if len(names) > 0 {
		toolchains = make([]toolchain.Toolchain, len(names))
	}
	for i, name := range names {
		if toolchains[i], err = extensions.Toolchains.ResolveName(name); err != nil {
			return err
		}
	}
	asJSON, err := h.settings.parseBool("json")
	if err != nil {
		return err
	} else if len(toolchains) == 0 {
		return hint.New("no toolchain was found", toolchain.InstallHint)
	}
	runDir, err := worker.NewRunDir()
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, runDir.Remove()) }()
	diagnoses, err := iter.MapErr(toolchains, func(t *toolchain.Toolchain) (diagnosis, error) {
		dir, err := os.MkdirTemp(runDir.Path, "")
		if err != nil {
			return diagnosis{}, err
		}
		problems, err := doctor.CheckToolchain(cmd.Context(), *t, dir)
		return diagnosis{Name: t.Name, Problems: problems}, err
	})
	if err != nil {
		return err
	}
	if len(names) == 0 {
		requestedMethod, err := h.settings.parseIsolation()
		if err != nil {
			return err
		}
		method, problems := doctor.CheckIsolation(cmd.Context(), requestedMethod, runDir.Path)
		problems = append(checkHost(cmd.Context()), problems...)
		diagnoses = append(diagnoses, diagnosis{Name: "this machine", Problems: problems, Isolation: method})
	}
	var text strings.Builder
	for _, diagnosis := range diagnoses {
		if len(diagnosis.Problems) == 0 {
			fmt.Fprintf(&text, "%s: ok\n", diagnosis.Name)
		}
		for _, problem := range diagnosis.Problems {
			fmt.Fprintf(&text, "%s: %s\n  hint: %s\n", diagnosis.Name, problem.Message, problem.Hint)
			if problem.Fatal {
				h.exitCode = exitNegative
			}
		}
		if diagnosis.Isolation != "" {
			fmt.Fprintf(&text, "isolation: %s: %s\n", diagnosis.Isolation, doctor.DescribeIsolation(diagnosis.Isolation))
		}
	}
	if asJSON {
		return printJSON(h.stdout, diagnoses, true)
	}
	_, err = fmt.Fprint(h.stdout, render.SanitizeText(text.String()))
	return err
}

func checkHost(ctx context.Context) []doctor.Problem {
	problems := []doctor.Problem{}
	for _, requirement := range []struct{ program, purpose string }{
		{"git", "a library's commits"}, {"cmake", "a CMake project"}, {"make", "a Makefile"},
	} {
		if _, err := exec.LookPath(requirement.program); err != nil {
			problems = append(problems, doctor.Problem{
				Message: requirement.program + " is not installed", Hint: "install it to search " + requirement.purpose,
			})
		}
	}
	if _, err := sandbox.New(ctx, sandbox.DefaultLimits, false); err != nil {
		problems = append(problems, doctor.Problem{Message: err.Error(), Hint: hint.ExtractFromError(err)})
	}
	return problems
}
