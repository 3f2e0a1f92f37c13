package pluginhost

import (
	"context"
	"errors"
	"fmt"
	"reflect"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/rbisect/rbisect/internal/testutil"
	"github.com/rbisect/rbisect/internal/wire"
	"github.com/rbisect/rbisect/plugins"
)

// listServedMethods lists the methods of the interfaces that rbisect serves.
func listServedMethods() (methods []reflect.Method) {
	for _, served := range []reflect.Type{
		reflect.TypeFor[plugins.Prober](), reflect.TypeFor[plugins.History](),
		reflect.TypeFor[plugins.ReleaseSource](), reflect.TypeFor[plugins.PassInspector](),
	} {
		for method := range served.Methods() {
			if method.IsExported() {
				methods = append(methods, method)
			}
		}
	}
	return methods
}

// resultSeed makes the examples for a method's results differ from those for its arguments.
const resultSeed = 10_000

// callEveryMethod is an axis that calls each served method with example arguments, and expects example results.
func callEveryMethod(ctx context.Context, failure plugins.Failure, prober plugins.Prober) (plugins.Finding, error) {
	services := reflect.ValueOf(struct {
		plugins.Prober
		plugins.History
		plugins.ReleaseSource
		plugins.PassInspector
	}{prober, failure.Library.History, failure.Releases.ReleaseSource, failure.Passes.PassInspector})
	failure.Library.History, failure.Releases.ReleaseSource, failure.Passes.PassInspector = nil, nil, nil
	if !reflect.DeepEqual(failure, makeExample[plugins.Failure]()) {
		return plugins.Finding{}, fmt.Errorf("got the failure %+v", failure)
	}
	for _, method := range listServedMethods() {
		var arguments []reflect.Value
		examples := &exampleGenerator{}
		for argument := range method.Type.Ins() {
			if argument == reflect.TypeFor[context.Context]() {
				arguments = append(arguments, reflect.ValueOf(ctx))
			} else {
				arguments = append(arguments, examples.generateValue(argument, 0))
			}
		}
		examples = &exampleGenerator{resultSeed}
		for _, result := range services.MethodByName(method.Name).Call(arguments) {
			// The generated example for the type error is nil.
			if !reflect.DeepEqual(result.Interface(), examples.generateValue(result.Type(), 0).Interface()) {
				return plugins.Finding{}, fmt.Errorf("%s returned %+v", method.Name, result)
			}
		}
	}
	return makeExample[plugins.Finding](), nil
}

func TestEveryMethodKeepsEveryField(t *testing.T) {
	calledMethods := make(chan string, 100)
	services := fakeServices{handleCall: func(method string, arguments []any, results ...any) error {
		calledMethods <- method
		examples := &exampleGenerator{}
		for _, argument := range arguments {
			testutil.CheckEqual(t, argument, examples.generateValue(reflect.TypeOf(argument), 0).Interface())
		}
		examples = &exampleGenerator{resultSeed}
		for _, result := range results {
			examples.fillValue(reflect.ValueOf(result).Elem(), 0)
		}
		return nil
	}}
	axis := findAxis(startFakePlugin(t, defaultTimeouts), "echo")
	finding, err := axis.Search(t.Context(), services.makeFailure(), services)
	testutil.Must(t, err)
	testutil.CheckEqual(t, finding, makeExample[plugins.Finding]())
	testutil.CheckEqual(t, len(calledMethods), len(listServedMethods()))
	for _, method := range listServedMethods() {
		testutil.CheckEqual(t, <-calledMethods, method.Name)
	}
}

// echoLongPath is an axis that returns a commit path to the host twice: as an argument, and in its finding.
func echoLongPath(_ context.Context, failure plugins.Failure, _ plugins.Prober) (plugins.Finding, error) {
	path, err := failure.Library.Path("", "tip")
	if err == nil {
		_, err = failure.Library.Show(plugins.Edit{Lines: path})
	}
	return plugins.Finding{Commit: &plugins.Commit{Candidates: path}}, err
}

func TestLargeMessagesAreAccepted(t *testing.T) {
	t.Parallel()
	path := slices.Repeat([]string{strings.Repeat("a", 64)}, 100_000) // exceeds gRPC's default message limit
	services := fakeServices{handleCall: func(_ string, arguments []any, results ...any) error {
		if commits, isPath := results[0].(*[]string); isPath {
			*commits = path
		} else {
			testutil.CheckEqual(t, len(arguments[0].(plugins.Edit).Lines), len(path))
		}
		return nil
	}}
	axis := findAxis(startFakePlugin(t, defaultTimeouts), "long")
	finding, err := axis.Search(t.Context(), services.makeFailure(), services)
	testutil.Must(t, err)
	testutil.CheckEqual(t, slices.Equal(finding.Candidates, path), true)
}

func TestSlowCallDoesNotTriggerIdleTimeout(t *testing.T) {
	t.Parallel()
	timeouts := defaultTimeouts
	timeouts.idle = time.Second
	services := fakeServices{handleCall: func(_ string, _ []any, results ...any) error {
		if _, isPath := results[0].(*[]string); isPath {
			time.Sleep(2 * timeouts.idle)
		}
		return nil
	}}
	_, err := findAxis(startFakePlugin(t, timeouts), "long").Search(t.Context(), services.makeFailure(), services)
	testutil.Must(t, err)
}

func TestFailedInspectionKeepsItsEvidence(t *testing.T) {
	timeouts := defaultTimeouts
	timeouts.gracePeriod = 20 * time.Second
	inspectAxis := findAxis(startFakePlugin(t, timeouts), "inspect")
	errCluster := errors.New("the cluster is lost")
	for _, cancelled := range []bool{false, true} {
		ctx, cancel := context.WithCancelCause(t.Context())
		services := fakeServices{handleCall: func(_ string, arguments []any, results ...any) error {
			testutil.CheckEqual(t, arguments, []any{plugins.Change{}, (*plugins.Pass)(nil)})
			*results[0].(*plugins.Finding) = makeExample[plugins.Finding]()
			if cancelled {
				cancel(errCluster)
				return ctx.Err()
			}
			return errCluster
		}}
		finding, err := inspectAxis.Search(ctx, services.makeFailure(), services)
		cancel(nil)
		checkSameError(t, err, errCluster)
		testutil.CheckEqual(t, finding, makeExample[plugins.Finding]())
	}
}

// An invalidCall is a call with an invalid argument, and its expected error message.
type invalidCall struct {
	call     func(context.Context, plugins.Failure, plugins.Prober) error
	expected string
}

func discardValue[T any](_ T, err error) error { return err }

func newHistoryCall(expected string, call func(plugins.History) error) invalidCall {
	return invalidCall{func(_ context.Context, f plugins.Failure, _ plugins.Prober) error {
		return call(f.Library)
	}, expected}
}

func newTryCall(expected string, change plugins.Change) invalidCall {
	return invalidCall{func(ctx context.Context, _ plugins.Failure, p plugins.Prober) error {
		return discardValue(p.Try(ctx, change))
	}, expected}
}

const invalidCommitMessage = `bad argument: "-x" cannot name a commit`

var invalidCalls = map[string]invalidCall{
	"revision": newTryCall(invalidCommitMessage, plugins.Change{Revision: "-x"}),
	"next": newTryCall(invalidCommitMessage, plugins.Change{
		Hints: plugins.Hints{Next: []plugins.Change{{}, {Revision: "-x"}}},
	}),
	"limit": newTryCall("bad argument: -2 is not a valid limit on pass runs", plugins.Change{
		Limit: &plugins.PassLimit{Runs: -2},
	}),
	"two lines": newHistoryCall(`bad argument: "a\nb" cannot name a commit`, func(h plugins.History) error {
		return discardValue(h.Describe("a\nb"))
	}),
	"version": newHistoryCall(`bad argument: "100644 -x" is not a version of f`, func(h plugins.History) error {
		return discardValue(h.Split(plugins.Edit{File: "f", After: "100644 -x"}))
	}),
	"lines": newHistoryCall("bad argument: f has no lines from 2 up to 1", func(h plugins.History) error {
		return discardValue(h.Apply("a", []plugins.Edit{{File: "f", Start: 2, End: 1}}))
	}),
	"panic": newHistoryCall("Parents rejected its arguments: out of range", func(h plugins.History) error {
		return discardValue(h.Parents("a"))
	}),
}

func TestInvalidArgumentsReturnErrors(t *testing.T) {
	axis := findAxis(startFakePlugin(t, defaultTimeouts), "misuse")
	services := fakeServices{handleCall: func(string, []any, ...any) error { panic("out of range") }}
	failure := services.makeFailure()
	for name, testCase := range invalidCalls {
		failure.Message = name
		_, err := axis.Search(t.Context(), failure, services)
		checkErrorMessage(t, err, "plugin fake failed: "+testCase.expected)
	}
}

// The test sets each field of each request to a git option. It assumes that a field reaches git unless notObjects lists
// it.
func TestNoOptionReachesGit(t *testing.T) {
	notObjects := []string{"File", "Files", "Path", "Lines", "Texts"} // passed to git after "--", or not at all
	service := reflect.ValueOf(historyService{history: fakeServices{handleCall: func(string, []any, ...any) error {
		return nil
	}}})
	options := map[reflect.Type]any{
		reflect.TypeFor[string](): "-x", reflect.TypeFor[[]string](): []string{"-x"},
		reflect.TypeFor[[]*wire.Edit](): []*wire.Edit{{}, {Before: "100644 -x"}},
	}
	for _, method := range wire.History_ServiceDesc.Methods {
		if method.MethodName == "Touching" {
			continue // historyService does not serve this method
		}
		call := service.MethodByName(method.MethodName)
		for field := range call.Type().In(1).Elem().Fields() {
			option, acceptsOption := options[field.Type]
			if !acceptsOption {
				continue
			}
			request := reflect.New(call.Type().In(1).Elem())
			request.Elem().FieldByIndex(field.Index).Set(reflect.ValueOf(option))
			err, _ := call.Call([]reflect.Value{reflect.ValueOf(t.Context()), request})[1].Interface().(error)
			if errors.Is(err, errBadArgument) == slices.Contains(notObjects, field.Name) {
				t.Errorf("%s with an option as %s gives the error %v", method.MethodName, field.Name, err)
			}
		}
	}
}

func TestUnknownEnumValuesAreRejected(t *testing.T) {
	const verdict = `returned the unknown verdict "fine"`
	for _, c := range []struct {
		finding  plugins.Finding
		expected string
	}{
		{plugins.Finding{Status: "fine"}, `returned the unknown status "fine"`},
		{plugins.Finding{Pass: &plugins.Pass{Role: "fine"}}, `returned the unknown role "fine"`},
		{plugins.Finding{Pass: &plugins.Pass{}}, `returned the unknown role ""`},
		{plugins.Finding{Points: plugins.Points{{Name: "a"}}}, `returned the unknown verdict ""`},
		{plugins.Finding{PointsBefore: plugins.Points{{Verdict: "fine"}}}, verdict},
		{plugins.Finding{Repeat: []plugins.Repeat{{Verdict: "fine"}}}, verdict},
		{plugins.Finding{Evidence: &plugins.Evidence{VerdictWithoutRun: "fine"}}, verdict},
		{plugins.Finding{Commit: &plugins.Commit{Before: "fine"}}, verdict},
		{plugins.Finding{Commit: &plugins.Commit{VerdictAfterRevert: "fine"}}, verdict},
	} {
		checkErrorMessage(t, checkFinding(c.finding), c.expected)
	}
	testutil.Must(t, checkFinding(plugins.Finding{Evidence: &plugins.Evidence{}, Commit: &plugins.Commit{}}))
}
