package bisect_test

import (
	"math/rand/v2"
	"slices"
	"strings"
	"sync"

	"github.com/rbisect/rbisect/internal/probe"
	"github.com/rbisect/rbisect/internal/simulate"
	"github.com/rbisect/rbisect/repro"
)

// A state is the result of a build. If the axes assign a point different states, the maximum applies.
type state int

const (
	stateBad          state = iota
	statePassing            // a good verdict, with no failure
	stateLaterFailure       // a good verdict, with another failure at a later stage
	stateOtherFailure
	stateUntestable
)

func (s state) isGood() bool { return s == statePassing || s == stateLaterFailure }

var (
	allReleases = []string{"sim-1", "sim-2", "sim-3", "sim-4", "sim-5", "sim-6"}
	reproFlags  = []string{"-fa", "-fb", "-fc"}
	standards   = []string{"-std=gnu++11", "-std=gnu++14", "-std=gnu++17", "-std=gnu++20"}
)

// A point holds all inputs of a randomScenario's compiler.
type point struct {
	toolchain, standard, level, arch string
	droppedFlags                     int // a bitmask of the removed flags, indexed like reproFlags
	header                           state
}

func (p point) withToolchain(toolchain, standard string) point {
	p.toolchain, p.standard = toolchain, standard
	return p
}

func (p point) withoutFlags(flags ...string) point {
	for _, flag := range flags {
		p.droppedFlags |= 1 << slices.Index(reproFlags, flag)
	}
	return p
}

// A randomScenario assigns a random state to each value of each axis, and records which points were built.
type randomScenario struct {
	simulate.Scenario
	baseline      point
	stage         probe.Stage
	toolchains    map[[2]string]state // keyed by release and language standard
	levels, archs map[string]state
	droppedFlags  []state

	mu          sync.Mutex
	builtPoints map[point]bool
}

func generateState(random *rand.Rand) state {
	return []state{
		stateBad, stateBad, stateBad, statePassing, statePassing, statePassing, stateLaterFailure, stateOtherFailure,
		stateUntestable,
	}[random.IntN(9)]
}

func generateStates(random *rand.Rand, names []string, baseline string) map[string]state {
	states := map[string]state{}
	for _, name := range names {
		states[name] = generateState(random)
	}
	states[baseline] = stateBad
	return states
}

func newRandomScenario(random *rand.Rand) *randomScenario {
	s := &randomScenario{stage: probe.StageFrontEnd, builtPoints: map[point]bool{}, droppedFlags: []state{stateBad}}
	s.baseline = point{toolchain: allReleases[random.IntN(len(allReleases))], level: "O2"}
	s.Scenario = simulate.Scenario{
		Toolchains: allReleases, Flags: "-O2 " + strings.Join(reproFlags, " "),
		History: generateHistory(random), Compile: s.simulateCompilation,
		Settings: repro.Settings{
			Toolchain: s.baseline.toolchain, Axes: []string{"opt", "toolchain", "flags", "commit"},
		},
	}
	if random.IntN(2) == 0 {
		s.stage, s.baseline.arch = probe.StageBackEnd, "gfx90a"
		s.Flags += " --offload-arch=gfx90a"
		s.Settings.Axes = append(s.Settings.Axes, "arch")
		s.Settings.Archs = []string{"gfx90a", "gfx942", "gfx1100"}
	}
	s.levels = generateStates(random, []string{"O0", "O1", "O3", "Os"}, s.baseline.level)
	s.archs = generateStates(random, s.Settings.Archs, s.baseline.arch)
	for len(s.droppedFlags) < 1<<len(reproFlags) {
		s.droppedFlags = append(s.droppedFlags, generateState(random))
	}
	// Consecutive releases usually have the same state for an explicit standard.
	s.toolchains = map[[2]string]state{}
	byDefault := generateStates(random, allReleases, s.baseline.toolchain)
	byStandard := generateStates(random, standards, "")
	for _, release := range allReleases {
		if random.IntN(4) == 0 {
			byStandard = generateStates(random, standards, "")
		}
		for standard, result := range byStandard {
			s.toolchains[[2]string{release, standard}] = result
		}
		s.toolchains[[2]string{release, ""}] = byDefault[release]
	}
	return s
}

// generateHistory returns a history with a culprit, and optionally a later error, an untestable range and a file move.
func generateHistory(random *rand.Rand) *simulate.History {
	h := simulate.NewLinearHistory(10)
	h.Set(max(0, random.IntN(13)-3), "cause", "on")
	if random.IntN(2) == 0 {
		h.Set(random.IntN(10), "later", "on")
	}
	if start := max(0, random.IntN(12)-4); random.IntN(2) == 0 {
		h.Set(start, "broken", "on")
		h.Set(h.PickDescendant(random, start), "broken", "off")
	}
	if random.IntN(3) == 0 {
		h.MoveHeader(1+random.IntN(9), "include/lib.h")
	}
	return h
}

func classifyHeader(text string) state {
	switch {
	case text == "" || simulate.IsOn(text, "broken"):
		return stateOtherFailure
	case simulate.IsOn(text, "cause"):
		return stateBad
	case simulate.IsOn(text, "later"):
		return stateLaterFailure
	}
	return statePassing
}

func (s *randomScenario) computeState(p point) state {
	toolchain := s.toolchains[[2]string{p.toolchain, p.standard}]
	return max(toolchain, s.levels[p.level], s.archs[p.arch], s.droppedFlags[p.droppedFlags], p.header)
}

// getObservedState returns the state of p if it was built, and otherwise untestable, which proves no claim.
func (s *randomScenario) getObservedState(p point) state {
	s.mu.Lock()
	defer s.mu.Unlock()
	if !s.builtPoints[p] {
		return stateUntestable
	}
	return s.computeState(p)
}

func (s *randomScenario) simulateCompilation(c simulate.Compilation) simulate.Result {
	p := point{toolchain: c.Toolchain, level: c.Level, arch: c.Arch}
	p.header = classifyHeader(c.Read(s.History.FindHeaderPath(s.History.Tip())))
	for _, flag := range slices.Concat(reproFlags, standards) {
		if hasFlag := slices.Contains(c.Flags, flag); hasFlag && slices.Contains(standards, flag) {
			p.standard = flag
		} else if !hasFlag && slices.Contains(reproFlags, flag) {
			p = p.withoutFlags(flag)
		}
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.builtPoints[p] = true
	return map[state]simulate.Result{
		stateBad:          {{Message: "the failure under study", Stage: s.stage}},
		stateLaterFailure: simulate.LaterFailure, stateOtherFailure: simulate.Other, stateUntestable: simulate.Untestable,
	}[s.computeState(p)]
}
