package pluginhost

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/rbisect/rbisect/internal/testutil"
	"github.com/rbisect/rbisect/plugins"
)

func TestFamiliesAndJudgesKeepEveryField(t *testing.T) {
	loadedPlugin := startFakePlugin(t, defaultTimeouts).Plugins[0]
	testutil.CheckEqual(t, loadedPlugin.Name, "fake")

	testutil.CheckEqual(t, loadedPlugin.Families[0].Describe(), makeExample[plugins.Dialect]())
	toolchains, err := loadedPlugin.Families[0].Discover(t.Context(), []string{"relative"})
	testutil.Must(t, err)
	expected := []plugins.Toolchain{makeExample[plugins.Toolchain](), {Root: makeAbsolute("relative")}}
	testutil.CheckEqual(t, toolchains, expected)

	output := strings.Repeat("\xff", 5<<20) // exceeds gRPC's default message limit
	result := plugins.Result{Tool: "cc", Args: []string{"a"}, Exit: -1, Signal: "SIGILL", Output: output}
	problems, err := loadedPlugin.Judges[0].Judge(t.Context(), result)
	testutil.Must(t, err)
	testutil.CheckEqual(t, problems[0].Excerpt == output, true)
	problems[0].Excerpt = ""
	echoedProblem := plugins.Problem{Message: "cc-1SIGILL", Locations: []string{"a"}}
	testutil.CheckEqual(t, problems, []plugins.Problem{echoedProblem, makeExample[plugins.Problem]()})
	problems, err = loadedPlugin.Judges[1].Judge(t.Context(), plugins.Result{})
	testutil.Must(t, err)
	testutil.CheckEqual(t, problems, nil)
}

func TestPluginErrors(t *testing.T) {
	host := startFakePlugin(t, defaultTimeouts)
	_, err := findAxis(host, "never").Search(t.Context(), plugins.Failure{}, nil)
	checkSameError(t, err, plugins.ErrNotApplicable)

	finding, err := findAxis(host, "partial").Search(t.Context(), plugins.Failure{}, nil)
	checkErrorMessage(t, err, "plugin fake failed: invalid index")
	testutil.CheckEqual(t, finding, makeExample[plugins.Finding]())

	_, err = findAxis(host, "nonsense").Search(t.Context(), plugins.Failure{}, nil)
	checkErrorMessage(t, err, `plugin fake returned the unknown verdict "fine"`)

	_, err = host.Plugins[0].Families[0].Discover(t.Context(), nil)
	checkErrorMessage(t, err, "plugin fake failed: no directories")
}

func TestProberErrorIsReturnedUnwrapped(t *testing.T) {
	errCluster := errors.New("the cluster is lost")
	finding, err := findAxis(startFakePlugin(t, defaultTimeouts), "levels").Search(t.Context(), twoLevels,
		proberFunc(func(_ context.Context, c plugins.Change) (plugins.Trial, error) {
			if c.Level == "O2" {
				return plugins.Trial{}, errCluster
			}
			return plugins.Trial{Verdict: plugins.Bad}, nil
		}))
	testutil.CheckEqual(t, errors.Is(err, errCluster), true)
	testutil.CheckEqual(t, finding.Points, plugins.Points{{Name: "O0", Verdict: plugins.Bad}})
}

func TestSearchesAndTrialsRunConcurrently(t *testing.T) {
	const searchCount, trialsPerSearch = 8, 20
	axis := findAxis(startFakePlugin(t, defaultTimeouts), "levels")
	var startedTrials, finishedSearches sync.WaitGroup
	startedTrials.Add(searchCount * trialsPerSearch)
	for search := range searchCount {
		finishedSearches.Go(func() {
			var failure plugins.Failure
			for i := range trialsPerSearch {
				failure.Levels = append(failure.Levels, fmt.Sprint(search, "-", i))
			}
			finding, err := axis.Search(t.Context(), failure,
				proberFunc(func(_ context.Context, c plugins.Change) (plugins.Trial, error) {
					testutil.CheckEqual(t, strings.HasPrefix(c.Level, fmt.Sprint(search, "-")), true)
					startedTrials.Done()
					startedTrials.Wait() // no trial returns until all have started
					return plugins.Trial{Verdict: plugins.Good}, nil
				}))
			checkSameError(t, err, nil)
			testutil.CheckEqual(t, finding.Points.FilterNames(plugins.Good), failure.Levels)
		})
	}
	finishedSearches.Wait()
}

func TestCancelledSearchReturnsPartialFinding(t *testing.T) {
	timeouts := defaultTimeouts
	timeouts.gracePeriod = 20 * time.Second
	errBudget := errors.New("the budget is spent")
	ctx, cancel := context.WithCancelCause(t.Context())
	finding, err := findAxis(startFakePlugin(t, timeouts), "levels").Search(ctx, twoLevels,
		proberFunc(func(ctx context.Context, c plugins.Change) (plugins.Trial, error) {
			if c.Level == "O0" {
				cancel(errBudget)
				return plugins.Trial{Verdict: plugins.Bad}, nil
			}
			<-ctx.Done()
			return plugins.Trial{}, ctx.Err()
		}))
	checkSameError(t, err, errBudget)
	testutil.CheckEqual(t, finding.Points, plugins.Points{{Name: "O0", Verdict: plugins.Bad}})
}

func TestCancellationPropagatesToPlugin(t *testing.T) {
	host := startFakePlugin(t, defaultTimeouts)
	ctx, cancel := context.WithCancel(t.Context())
	markerFile := filepath.Join(t.TempDir(), "cancelled")
	_, err := findAxis(host, "wait").Search(ctx, plugins.Failure{Message: markerFile},
		proberFunc(func(context.Context, plugins.Change) (plugins.Trial, error) {
			cancel()
			return plugins.Trial{}, nil
		}))
	checkSameError(t, err, context.Canceled)
	testutil.WaitUntil(t, "the plugin to observe the cancellation", func() bool {
		_, err := os.Stat(markerFile)
		return err == nil
	})

	ctx, cancel = context.WithTimeout(t.Context(), 50*time.Millisecond)
	defer cancel()
	_, err = host.Plugins[0].Judges[1].Judge(ctx, plugins.Result{Tool: "hang"})
	checkSameError(t, err, context.DeadlineExceeded)
	_, err = host.Plugins[0].Judges[1].Judge(t.Context(), plugins.Result{})
	testutil.Must(t, err)
}

func TestCrashFailsCurrentAndLaterCalls(t *testing.T) {
	for axis, expected := range map[string]string{
		"panic": "plugin fake crashed (exited with 2): panic: invalid state",
		"exit":  "plugin fake crashed (exited with 3): no licence",
	} {
		host := startFakePlugin(t, defaultTimeouts)
		for _, name := range []string{axis, "levels"} {
			_, err := findAxis(host, name).Search(t.Context(), plugins.Failure{}, nil)
			checkErrorMessage(t, err, expected)
		}
		_, err := host.Plugins[0].Judges[0].Judge(t.Context(), plugins.Result{})
		checkErrorMessage(t, err, expected)
	}
}

func TestOnlyIdleSearchTimesOut(t *testing.T) {
	t.Parallel()
	timeouts := defaultTimeouts
	timeouts.idle = time.Second
	host := startFakePlugin(t, timeouts)
	_, err := findAxis(host, "hang").Search(t.Context(), plugins.Failure{}, newGoodProber())
	checkErrorMessage(t, err, "plugin fake hung: its hang axis made no call and did not return for 1s")

	_, err = findAxis(host, "levels").Search(t.Context(), twoLevels,
		proberFunc(func(_ context.Context, c plugins.Change) (plugins.Trial, error) {
			if c.Level == "O2" {
				time.Sleep(2 * timeouts.idle)
			}
			return plugins.Trial{Verdict: plugins.Good}, nil
		}))
	testutil.Must(t, err)

	_, err = findAxis(host, "freeze").Search(t.Context(), plugins.Failure{}, nil)
	checkErrorMessage(t, err, "plugin fake hung: its freeze axis made no call and did not return for 1s")
}

func TestJudgeTimeoutFailsLaterCalls(t *testing.T) {
	t.Parallel()
	timeouts := defaultTimeouts
	timeouts.call = 300 * time.Millisecond
	host := startFakePlugin(t, timeouts)
	for _, tool := range []string{"hang", "cc"} {
		_, err := host.Plugins[0].Judges[1].Judge(t.Context(), plugins.Result{Tool: tool})
		checkErrorMessage(t, err, "plugin fake hung while judging a result: no response in 300ms")
	}
}

func TestCloseFailsCallsInFlight(t *testing.T) {
	host := startFakePlugin(t, defaultTimeouts)
	_, err := findAxis(host, "hang").Search(t.Context(), plugins.Failure{},
		proberFunc(func(context.Context, plugins.Change) (plugins.Trial, error) {
			host.Close()
			return plugins.Trial{}, nil
		}))
	checkErrorMessage(t, err, "plugin fake is closed")
}
