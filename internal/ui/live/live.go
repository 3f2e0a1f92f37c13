// Package live renders the progress of a run in the terminal.
package live

import (
	"os"
	"strings"
	"sync"
	"time"

	tea "charm.land/bubbletea/v2"
	"github.com/charmbracelet/x/ansi"

	"github.com/rbisect/rbisect/bisect"
)

const frameInterval = 100 * time.Millisecond

// A View renders the progress below the terminal's existing output, until Close erases it. It does not read input, so
// Ctrl-C still raises SIGINT.
type View struct {
	terminal *os.File

	mu       sync.Mutex
	progress progress
	// height is the maximum frame height, in lines, since startProgram.
	height int

	// programMu guards program, which is nil while the view is hidden.
	programMu sync.Mutex
	program   *tea.Program
	done      chan struct{}
}

// StartView starts rendering progress on terminal.
func StartView(terminal *os.File) *View {
	v := &View{terminal: terminal, progress: progress{start: time.Now()}}
	v.startProgram()
	return v
}

func (v *View) startProgram() {
	program := tea.NewProgram(model{view: v}, tea.WithInput(nil), tea.WithOutput(v.terminal),
		tea.WithoutSignalHandler(), tea.WithFPS(int(time.Second/frameInterval)))
	done := make(chan struct{})
	v.program, v.done = program, done
	go func() {
		defer close(done)
		_, _ = program.Run() // a rendering error must not fail the run
	}()
}

func (v *View) stopProgram() {
	if v.program != nil {
		v.program.Quit()
		<-v.done
		if v.height > 1 {
			_, _ = v.terminal.WriteString(ansi.CursorUp(v.height-1) + ansi.EraseScreenBelow)
		}
		v.program, v.height = nil, 0
	}
}

// AddEvent updates the view with an event.
func (v *View) AddEvent(event bisect.Event) {
	v.mu.Lock()
	defer v.mu.Unlock()
	v.progress.applyEvent(event)
}

// RunWhileHidden erases the view, calls write, which may use the terminal, and restores the view.
func (v *View) RunWhileHidden(write func()) {
	v.programMu.Lock()
	defer v.programMu.Unlock()
	if v.program != nil {
		v.stopProgram()
		defer v.startProgram()
	}
	write()
}

// Close erases the view.
func (v *View) Close() {
	v.programMu.Lock()
	defer v.programMu.Unlock()
	v.stopProgram()
}

type model struct {
	view *View
	size tea.WindowSizeMsg
}

func scheduleTick() tea.Cmd {
	return tea.Tick(frameInterval, func(now time.Time) tea.Msg { return now })
}

func (m model) Init() tea.Cmd { return scheduleTick() }

func (m model) Update(msg tea.Msg) (tea.Model, tea.Cmd) {
	switch msg := msg.(type) {
	case tea.WindowSizeMsg:
		m.size = msg
	case time.Time:
		return m, scheduleTick()
	}
	return m, nil
}

// View pads each frame to the maximum height so far, since Bubble Tea does not erase the extra lines of the previous
// frame.
func (m model) View() tea.View {
	v := m.view
	v.mu.Lock()
	defer v.mu.Unlock()
	text := v.progress.renderFrame(m.size.Width, m.size.Height, time.Now())
	lineCount := strings.Count(text, "\n") + 1
	v.height = max(lineCount, min(v.height, m.size.Height))
	return tea.NewView(text + strings.Repeat("\n ", v.height-lineCount))
}
