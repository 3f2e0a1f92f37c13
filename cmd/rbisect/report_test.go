package main

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"regexp"
	"strconv"
	"strings"
	"sync"

	"github.com/google/jsonschema-go/jsonschema"
	"github.com/rogpeppe/go-internal/testscript"

	"github.com/rbisect/rbisect/bisect"
	"github.com/rbisect/rbisect/plugins"
)

// checkJSON checks one value of the JSON in a file, or in stdout:
//
//	json FILE PATH           the value exists; with !, its parent exists and it does not
//	json FILE PATH REGEXP    it matches; with !, it exists and does not
//	json FILE PATH = TEXT    it is exactly this; with !, it exists and is not
//
// A path is keys and indexes joined by dots, as in failures.0.axes.toolchain.points.rocm-5.2, and "length" counts an
// array or object. A file of several values reads as an array. A string is compared without its quotes, and anything
// else as compact JSON.
func checkJSON(ts *testscript.TestScript, neg bool, args []string) {
	if len(args) < 2 || len(args) > 4 || len(args) > 2 && (args[2] == "=") != (len(args) == 4) {
		ts.Fatalf("usage: json FILE PATH [REGEXP | = TEXT]")
	}
	path := args[1]
	value, unresolvedPath := resolveJSONPath(readJSON(ts, args[0]), strings.Split(path, "."))
	if len(unresolvedPath) == 1 && neg && len(args) == 2 {
		return
	} else if len(unresolvedPath) > 0 {
		ts.Fatalf("%s: there is no %q in %s", path, unresolvedPath[0], value)
	}

	text, isMatch := formatJSONValue(ts, value), true
	switch len(args) {
	case 3:
		if args[2] == "" {
			ts.Fatalf("the pattern is empty; is a variable unset?")
		}
		var err error
		isMatch, err = regexp.MatchString(args[2], text)
		ts.Check(err)
	case 4:
		isMatch = text == args[3]
	}
	if isMatch == neg {
		ts.Fatalf("%s is %s", path, text)
	}
}

var loadReportSchema = sync.OnceValues(func() (*jsonschema.Resolved, error) {
	var schema jsonschema.Schema
	text, err := os.ReadFile("../../docs/schema/report.json")
	if err := errors.Join(err, json.Unmarshal(text, &schema)); err != nil {
		return nil, err
	}
	return schema.Resolve(nil)
})

// checkSchema validates each report that a script reads against the published schema.
func checkSchema(ts *testscript.TestScript, value json.RawMessage) {
	schema, err := loadReportSchema()
	ts.Check(err)
	if report := map[string]any{}; json.Unmarshal(value, &report) == nil && report["failures"] != nil {
		ts.Check(schema.Validate(report))
	}
}

func readJSON(ts *testscript.TestScript, file string) json.RawMessage {
	var values []json.RawMessage
	decoder := json.NewDecoder(strings.NewReader(ts.ReadFile(file)))
	for {
		var value json.RawMessage
		err := decoder.Decode(&value)
		if err == io.EOF && len(values) > 0 {
			break
		} else if err != nil {
			ts.Fatalf("%s is not JSON: %v", file, err)
		}
		checkSchema(ts, value)
		values = append(values, value)
	}
	if len(values) == 1 {
		return values[0]
	}
	array, err := json.Marshal(values)
	ts.Check(err)
	return array
}

// resolveJSONPath returns the value at the longest prefix of path that exists, and the unresolved suffix.
func resolveJSONPath(value json.RawMessage, path []string) (json.RawMessage, []string) {
	members := map[string]json.RawMessage{}
	if elements := []json.RawMessage{}; json.Unmarshal(value, &elements) == nil {
		for i, element := range elements {
			members[strconv.Itoa(i)] = element
		}
	} else if json.Unmarshal(value, &members) != nil {
		return value, path
	}
	// A key may contain dots.
	for n := len(path); n > 0; n-- {
		if member, ok := members[strings.Join(path[:n], ".")]; ok {
			return resolveJSONPath(member, path[n:])
		}
	}
	if len(path) == 1 && path[0] == "length" {
		return json.RawMessage(strconv.Itoa(len(members))), nil
	}
	return value, path
}

func formatJSONValue(ts *testscript.TestScript, value json.RawMessage) string {
	if value[0] == '"' {
		var text string
		ts.Check(json.Unmarshal(value, &text))
		return text
	}
	var compactJSON bytes.Buffer
	ts.Check(json.Compact(&compactJSON, value))
	return compactJSON.String()
}

// checkRepeatCommands implements "check-repeat JSON [TEXT]". It runs each repeat command in the report JSON, and checks
// its verdict. If given, the text report TEXT must contain each command. The script's stdout is preserved.
func checkRepeatCommands(ts *testscript.TestScript, args []string) {
	stdout, text := ts.ReadFile("stdout"), ""
	if len(args) > 1 {
		text = ts.ReadFile(args[1])
	}
	var report bisect.Report
	ts.Check(json.Unmarshal([]byte(ts.ReadFile(args[0])), &report))
	count := 0
	for _, failure := range report.Failures {
		for _, axis := range failure.AxisNames() {
			for _, repeat := range failure.Axes[axis].Repeat {
				count++
				ts.Logf("$ %s", repeat.Command)
				if len(args) > 1 && !strings.Contains(text, " "+repeat.Command+"\n") {
					ts.Fatalf("%s does not print this command", args[1])
				}
				if !confirmsVerdict(ts, failure, repeat, len(report.Failures) == 1) {
					ts.Fatalf("%s: %s is not %s for %q", axis, repeat.Point, repeat.Verdict, failure.Message)
				}
			}
		}
	}
	if count == 0 {
		ts.Fatalf("the report has no command to repeat")
	}
	_, _ = fmt.Fprint(ts.Stdout(), stdout)
}

// confirmsVerdict runs repeat.Command and reports whether its exit code and output agree with repeat.Verdict. Unless
// isOnlyFailure is set, a good point may still exit with another failure.
func confirmsVerdict(
	ts *testscript.TestScript, failure bisect.Failure, repeat plugins.Repeat, isOnlyFailure bool,
) bool {
	hasFailed := runForExitCode(ts, "sh", "-c", repeat.Command) != 0
	output := ts.ReadFile("stdout") + ts.ReadFile("stderr")
	hasFailure := hasFailed && (failure.Kind != plugins.KindError || strings.Contains(output, failure.Message))
	switch repeat.Verdict {
	case plugins.Bad:
		return hasFailure
	case plugins.Good:
		return !hasFailure && (!hasFailed || !isOnlyFailure)
	default:
		return hasFailed && (failure.Kind != plugins.KindError || !hasFailure)
	}
}
