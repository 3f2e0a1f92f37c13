package pluginhost

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/rbisect/rbisect/internal/axes"
	"github.com/rbisect/rbisect/internal/testutil"
	"github.com/rbisect/rbisect/plugins"
)

// TestMain runs the test binary as a plugin or a host, selected by TEST_PLUGIN_NAME or by the executable's name.
func TestMain(m *testing.M) {
	switch cmp.Or(os.Getenv("TEST_PLUGIN_NAME"), filepath.Base(os.Args[0])) {
	case "rbisect-builtin":
		plugin := plugins.Plugin{Axes: []plugins.Axis{invalidCallsAxis{}}}
		for _, entry := range axes.NewTable(axes.Options{IsLibraryRequested: true}) {
			plugin.Axes = append(plugin.Axes, prefixedAxis{entry.Axis})
		}
		plugins.Serve(plugin)
	case "rbisect-fake":
		plugins.Serve(plugins.Plugin{
			Axes: listFakeAxes(), Families: []plugins.Family{fakeFamily{}},
			Judges: []plugins.Judge{echoJudge{}, hangingJudge{}},
		})
	case "rbisect-duplicates":
		plugins.Serve(plugins.Plugin{Axes: []plugins.Axis{fakeAxis{name: "duplicate"}, fakeAxis{name: "duplicate"}}})
	case "rbisect-panics":
		panic("no settings")
	case "rbisect-hangs":
		plugins.Serve(plugins.Plugin{Families: []plugins.Family{hangingFamily{}}})
	case "host":
		host := Start(context.Background(), os.Args[1:])
		printAndWait := proberFunc(func(_ context.Context, c plugins.Change) (plugins.Trial, error) {
			fmt.Println(strings.Join(c.AddFlags, " "))
			time.Sleep(time.Hour)
			return plugins.Trial{}, nil
		})
		_, _ = findAxis(host, "child").Search(context.Background(), plugins.Failure{}, printAndWait)
	case "quiet-host":
		host := Start(context.Background(), os.Args[1:])
		finding, _ := findAxis(host, "environment").Search(context.Background(), plugins.Failure{}, newGoodProber())
		_, _ = findAxis(host, "panic").Search(context.Background(), plugins.Failure{}, newGoodProber())
		host.Close()
		fmt.Print(strings.Join(finding.Notes, "\n"))
	default:
		name, value, _ := strings.Cut(testutil.NoRaceDelay, "=")
		_ = os.Setenv(name, value)
		m.Run()
	}
}

var twoLevels = plugins.Failure{Levels: []string{"O0", "O2"}}

type searchFunc func(context.Context, plugins.Failure, plugins.Prober) (plugins.Finding, error)

type fakeAxis struct {
	name   string
	search searchFunc
}

func (a fakeAxis) Name() string { return a.name }

func (a fakeAxis) Search(ctx context.Context, f plugins.Failure, p plugins.Prober) (plugins.Finding, error) {
	return a.search(ctx, f, p)
}

func listFakeAxes() []plugins.Axis {
	newSimpleAxis := func(name string, search func() (plugins.Finding, error)) plugins.Axis {
		return fakeAxis{name, func(context.Context, plugins.Failure, plugins.Prober) (plugins.Finding, error) {
			return search()
		}}
	}
	return []plugins.Axis{
		fakeAxis{"echo", callEveryMethod},
		fakeAxis{"long", echoLongPath},
		fakeAxis{"inspect", func(ctx context.Context, f plugins.Failure, _ plugins.Prober) (plugins.Finding, error) {
			return f.Passes.Inspect(ctx, plugins.Change{}, nil)
		}},
		fakeAxis{"misuse", func(ctx context.Context, f plugins.Failure, p plugins.Prober) (plugins.Finding, error) {
			return plugins.Finding{}, invalidCalls[f.Message].call(ctx, f, p)
		}},
		fakeAxis{"levels", func(ctx context.Context, f plugins.Failure, p plugins.Prober) (plugins.Finding, error) {
			var options []plugins.Option
			for _, level := range f.Levels {
				options = append(options, plugins.Option{Name: level, Change: plugins.Change{Level: level}})
			}
			return plugins.Sweep(ctx, p, "at", options)
		}},
		fakeAxis{"hang", func(ctx context.Context, _ plugins.Failure, p plugins.Prober) (plugins.Finding, error) {
			_, _ = p.Try(ctx, plugins.Change{})
			time.Sleep(time.Hour)
			return plugins.Finding{}, nil
		}},
		fakeAxis{"wait", func(ctx context.Context, f plugins.Failure, p plugins.Prober) (plugins.Finding, error) {
			_, _ = p.Try(ctx, plugins.Change{})
			<-ctx.Done()
			return plugins.Finding{}, os.WriteFile(f.Message, nil, 0o600)
		}},
		fakeAxis{"child", startChild},
		newSimpleAxis("environment", reportEnvironment),
		newSimpleAxis("never", func() (plugins.Finding, error) {
			return plugins.Finding{}, fmt.Errorf("no C++: %w", plugins.ErrNotApplicable)
		}),
		newSimpleAxis("partial", func() (plugins.Finding, error) {
			return makeExample[plugins.Finding](), errors.New("invalid\nindex")
		}),
		newSimpleAxis("nonsense", func() (plugins.Finding, error) {
			return plugins.Finding{Points: plugins.Points{{Name: "a", Verdict: "fine"}}}, nil
		}),
		newSimpleAxis("panic", func() (plugins.Finding, error) { panic("invalid state") }),
		newSimpleAxis("exit", func() (plugins.Finding, error) {
			fmt.Fprint(os.Stderr, "starting\nno licence\n")
			os.Exit(3)
			return plugins.Finding{}, nil
		}),
		newSimpleAxis("freeze", func() (plugins.Finding, error) {
			err := syscall.Kill(os.Getpid(), syscall.SIGSTOP)
			time.Sleep(time.Hour)
			return plugins.Finding{}, err
		}),
	}
}

// startChild creates a temporary file and a child process in a new session, and sends both process IDs to the prober.
func startChild(ctx context.Context, _ plugins.Failure, p plugins.Prober) (plugins.Finding, error) {
	child := exec.Command("sleep", "600") //nolint:noctx // the host must terminate it
	child.SysProcAttr = &syscall.SysProcAttr{Setsid: true}
	tempFile := filepath.Join(os.TempDir(), "leftover")
	if err := errors.Join(child.Start(), os.WriteFile(tempFile, nil, 0o600)); err != nil {
		return plugins.Finding{}, err
	}
	pids := []string{strconv.Itoa(os.Getpid()), strconv.Itoa(child.Process.Pid)}
	_, err := p.Try(ctx, plugins.Change{AddFlags: pids})
	return plugins.Finding{}, err
}

func reportEnvironment() (plugins.Finding, error) {
	fmt.Println("log line")
	fmt.Fprintln(os.Stderr, "log line")
	input, err := io.ReadAll(os.Stdin)
	files, _ := filepath.Glob("*.cpp")
	return plugins.Finding{Notes: []string{
		"stdin=" + string(input), "token=" + os.Getenv("RBISECT_CLUSTER_TOKEN"),
		"other=" + os.Getenv("OTHER"), "files=" + strings.Join(files, ","),
	}}, err
}

type fakeFamily struct{}

func (fakeFamily) Describe() plugins.Dialect { return makeExample[plugins.Dialect]() }

func (fakeFamily) Discover(_ context.Context, directories []string) ([]plugins.Toolchain, error) {
	if len(directories) == 0 {
		return nil, errors.New("no directories")
	}
	return []plugins.Toolchain{makeExample[plugins.Toolchain](), {Root: directories[0]}}, nil
}

type hangingFamily struct{ fakeFamily }

func (hangingFamily) Describe() plugins.Dialect {
	time.Sleep(time.Hour)
	return plugins.Dialect{}
}

type echoJudge struct{}

func (echoJudge) Judge(_ context.Context, r plugins.Result) ([]plugins.Problem, error) {
	echoedProblem := plugins.Problem{Message: fmt.Sprint(r.Tool, r.Exit, r.Signal), Excerpt: r.Output, Locations: r.Args}
	return []plugins.Problem{echoedProblem, makeExample[plugins.Problem]()}, nil
}

type hangingJudge struct{}

func (hangingJudge) Judge(_ context.Context, r plugins.Result) ([]plugins.Problem, error) {
	if r.Tool == "hang" {
		time.Sleep(time.Hour)
	}
	return nil, nil
}

type prefixedAxis struct{ plugins.Axis }

func (r prefixedAxis) Name() string { return "plugin-" + r.Axis.Name() }

// invalidCallsAxis makes invalid calls, and adds a note for each that returns no error.
type invalidCallsAxis struct{}

func (invalidCallsAxis) Name() string { return "careless" }

func (invalidCallsAxis) Search(ctx context.Context, f plugins.Failure, prober plugins.Prober) (plugins.Finding, error) {
	library := f.Library
	edits, err := library.Diff("", library.Bad)
	if err != nil {
		return plugins.Finding{}, err
	}
	_, blob, _ := strings.Cut(edits[0].After, " ")
	outOfRange := []plugins.Edit{{File: "f", Start: 90, End: 99}}
	unknownShortcut := plugins.Change{Limit: &plugins.PassLimit{Shortcut: "none"}}
	var finding plugins.Finding
	for name, err := range map[string]error{
		"an option":            discardValue(library.Path("", "--all")),
		"two commits":          discardValue(library.Describe(library.Bad + "\n" + library.Bad)),
		"a file as a commit":   discardValue(library.Parents(blob)),
		"lines past the end":   discardValue(library.Apply(library.Bad, outOfRange)),
		"an unknown release":   discardValue(f.Releases.Fetch(ctx, "none")),
		"no limit":             discardValue(f.Passes.FindOrigin(ctx, plugins.Change{})),
		"a pass that none ran": discardValue(f.Passes.Inspect(ctx, unknownShortcut, &plugins.Pass{})),
		"an unknown shortcut":  discardValue(prober.Try(ctx, unknownShortcut)),
	} {
		if err == nil {
			finding.Notes = append(finding.Notes, name+" gave no error")
		}
	}
	revision, err := library.Describe(library.Bad)
	finding.Summary = "is at " + revision.Subject
	return finding, err
}
