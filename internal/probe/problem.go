package probe

import "slices"

// A Stage is a phase of a build. Stages are ordered, and their numeric values are stored.
type Stage int

// The values of Stage. A problem in StageSetUp is caused by the environment, never by the repro.
const (
	StageSetUp    Stage = 0
	StageFrontEnd Stage = 1
	StageBackEnd  Stage = 2 // spans the optimizer, the code generator and the assembler
	StageLink     Stage = 3
	StageRun      Stage = 4
)

// The compiler phases that a stack dump distinguishes.
const (
	PhaseParser    = "the front end"
	PhaseOptimizer = "the optimizer"
	PhaseCodegen   = "code generation"
)

// UnknownSignal is the Signal of a crash whose actual signal was masked by a wrapper script.
const UnknownSignal = "a signal"

// MaxLocations is the maximum number of source locations that a Problem stores.
const MaxLocations = 20

// A Problem is an error that a tool reported, or the tool's crash.
type Problem struct {
	Message string `json:"Message"`
	Stage   Stage  `json:"Stage"`
	Crash   bool   `json:"Crash,omitempty"`
	// Fatal is true if the process stopped at this problem, so that later problems were not reported.
	Fatal bool `json:"Fatal,omitempty"`
	// Exhausted is true if the machine ran out of a resource, so that the run is inconclusive.
	Exhausted bool `json:"Exhausted,omitempty"`

	Locations []string `json:"Places,omitempty"`   // file:line:column
	Function  string   `json:"Function,omitempty"` // the mangled function name, if the tool prints one
	Excerpt   string   `json:"Excerpt,omitempty"`  // the first occurrence, as printed

	Signal string `json:"Signal,omitempty"` // set for a crash that printed no message
	Pass   string `json:"Pass,omitempty"`   // the pass that was running, if the tool prints one
	Phase  string `json:"Phase,omitempty"`  // the compiler phase that crashed, if known

	// SourceLine is the source line at the first location, as the compiler prints it.
	SourceLine string `json:"Quoted,omitempty"`
	// InstantiationSites lists the locations in non-template code that instantiate the template in which the problem
	// occurs.
	InstantiationSites []string `json:"Via,omitempty"`
	// AtInlineAsm is true if the back end reports the problem at an asm statement. Its other errors have the location
	// of the enclosing function, which changes with inlining.
	AtInlineAsm bool `json:"InAsm,omitempty"`
	// AtStatement is true if the back end reports the problem at the statement that caused it, as gcc always does.
	AtStatement bool `json:"AtStatement,omitempty"`
	// Rejected is true if a tool rejected the command line, for example because of an unknown flag. If the problem is a
	// setup error, no dependency is missing, and another release may accept the same command.
	Rejected bool `json:"Rejected,omitempty"`
}

// IsSetUp reports whether the environment caused p.
func (p Problem) IsSetUp() bool { return p.Stage == StageSetUp }

// AddLocations merges the source locations of duplicate, another report of the same problem, into p.
func (p *Problem) AddLocations(duplicate Problem) {
	p.Locations = mergeLocations(p.Locations, duplicate.Locations)
	p.InstantiationSites = mergeLocations(p.InstantiationSites, duplicate.InstantiationSites)
}

func mergeLocations(locations, newLocations []string) []string {
	for _, location := range newLocations {
		if len(locations) < MaxLocations && !slices.Contains(locations, location) {
			locations = append(slices.Clip(locations), location)
		}
	}
	return locations
}
