package render

import (
	"encoding/xml"

	"github.com/rbisect/rbisect/bisect"
)

// A Suite is the result for one repro: either Report or Err is set.
type Suite struct {
	Repro   string
	Report  *bisect.Report
	Err     error
	Skipped bool // Err reports a missing compiler
}

type junitCounts struct {
	Tests    int `xml:"tests,attr"`
	Failures int `xml:"failures,attr"`
	Errors   int `xml:"errors,attr"`
	Skipped  int `xml:"skipped,attr"`
}

type junitSuites struct {
	XMLName xml.Name `xml:"testsuites"`
	junitCounts
	Suites []junitSuite `xml:"testsuite"`
}

type junitSuite struct {
	Name string `xml:"name,attr"`
	junitCounts
	Time  float64     `xml:"time,attr"`
	Cases []junitCase `xml:"testcase"`
}

type junitCase struct {
	Name    string        `xml:"name,attr"`
	Class   string        `xml:"classname,attr"`
	Failure *junitProblem `xml:"failure"`
	Error   *junitProblem `xml:"error"`
	Skipped *junitProblem `xml:"skipped"`
}

type junitProblem struct {
	Message string `xml:"message,attr"`
	Text    string `xml:",chardata"`
}

func (c *junitCounts) add(test junitCase) {
	c.Tests++
	switch {
	case test.Failure != nil:
		c.Failures++
	case test.Error != nil:
		c.Errors++
	case test.Skipped != nil:
		c.Skipped++
	}
}

// FormatJUnit returns a test suite for each repro, with a test for each of its failures.
func FormatJUnit(suites []Suite) []byte {
	var root junitSuites
	for _, s := range suites {
		suite := junitSuite{Name: s.Repro, Cases: s.buildCases()}
		if s.Report != nil {
			suite.Time = s.Report.Stats.Seconds
		}
		for _, test := range suite.Cases {
			suite.add(test)
			root.add(test)
		}
		root.Suites = append(root.Suites, suite)
	}
	encodedXML, _ := xml.MarshalIndent(root, "", "  ") // strings and numbers always marshal
	return []byte(xml.Header + SanitizeText(string(encodedXML)) + "\n")
}

func (s Suite) buildCases() []junitCase {
	suiteCase := junitCase{Name: "verify", Class: s.Repro}
	switch {
	case s.Skipped:
		suiteCase.Skipped = &junitProblem{Message: s.Err.Error()}
	case s.Err != nil:
		suiteCase.Error = &junitProblem{Message: s.Err.Error()}
	case s.Report.Status == bisect.Stopped:
		suiteCase.Error = &junitProblem{Message: formatHeadline(s.Report)}
	case s.Report.Status == bisect.NotReproduced:
		suiteCase.Failure = &junitProblem{Message: formatHeadline(s.Report)}
	default:
		var cases []junitCase
		for _, failure := range s.Report.Failures {
			test := junitCase{Name: failure.Message, Class: s.Repro}
			if failure.Outcome != bisect.Gone {
				test.Failure = &junitProblem{Message: failure.Summary, Text: failure.Excerpt}
			}
			cases = append(cases, test)
		}
		return cases
	}
	return []junitCase{suiteCase}
}
