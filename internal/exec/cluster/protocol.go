// Package cluster distributes probes across machines with NATS JetStream. docs/cluster.md describes it for operators.
//
// The server holds the worker registry and the shared cache. For each probe, a run publishes an empty message to a work
// queue. The worker that pulls the message requests the probe from the run, sends heartbeats during the build, and
// reports the outcome. The queue therefore holds no data, and a run can enqueue a lost message again.
package cluster

import (
	"strings"
	"time"

	"github.com/rbisect/rbisect/internal/probe"
	"github.com/rbisect/rbisect/internal/toolchain"
	"github.com/rbisect/rbisect/internal/toolchain/built"
)

// version is part of every subject and of the work stream's name, so that incompatible releases never exchange probes.
const version = "2"

const (
	root        = "rbisect.v" + version
	workStream  = "RBISECT" + version + "_WORK"
	blobBucket  = "RBISECT1_BLOBS" // content-addressed, so all protocol versions share it
	workerInbox = "_RBISECT_WORKER"

	announceSubject = root + ".announce"
	statusSubject   = root + ".api.status"
	recordsSubject  = root + ".api.records"
)

// A queue holds either the speculative or the non-speculative probes of one class. Its name is the name of its
// JetStream consumer.
type queue struct {
	// class is a toolchain fingerprint, followed by a dash and a GPU target if the probe needs a GPU.
	class         string
	isSpeculative bool
}

// noToolchain is the class of probes that any worker can run.
const noToolchain = "any"

func (q queue) String() string {
	if q.isSpeculative {
		return q.class + "_guess"
	}
	return q.class + "_needed"
}

func (q queue) formatFilter() string { return root + ".work." + q.String() + ".>" }

// formatSubject returns the subject of a task's message in the queue.
func (q queue) formatSubject(run, task string) string {
	return root + ".work." + q.String() + "." + run + "." + task
}

func parseTaskSubject(subject string) (run, task string) {
	parts := strings.Split(subject, ".")
	return parts[len(parts)-2], parts[len(parts)-1]
}

// wakeSubject returns the subject that notifies workers that queue is not empty. A worker with one free slot cannot
// block on every queue.
func wakeSubject(queue string) string { return root + ".wake." + queue }

// runSubject returns the subject on which run receives the workers' reports.
func runSubject(run string) string { return root + ".run." + run }

// pingSubject returns the subject that requests an immediate heartbeat from the worker that runs task. The run's reply
// then indicates that the task is cancelled, or is no longer speculative.
func pingSubject(task string) string { return root + ".nudge." + task }

// A Worker is the description that a worker announces to the server.
type Worker struct {
	ID      string `json:"id"`
	Host    string `json:"host"`
	Slots   int    `json:"slots"`
	Busy    int    `json:"busy"`
	Sandbox bool   `json:"sandbox"`
	// Draining is true if the worker accepts no new tasks.
	Draining bool `json:"draining,omitempty"`
	// System is the fingerprint of the files visible to builds, excluding the toolchain.
	System     string      `json:"system"`
	Toolchains []Toolchain `json:"toolchains"`
	Plugins    []string    `json:"plugins"`
	GPUs       []string    `json:"gpus"`
}

// A Toolchain is a toolchain that a worker offers.
type Toolchain struct {
	toolchain.Toolchain
	Fingerprint string `json:"fingerprint"`
}

// listClasses lists the classes of probes that the worker can run.
func (w Worker) listClasses() []string {
	fingerprints := []string{noToolchain}
	for _, t := range w.Toolchains {
		fingerprints = append(fingerprints, t.Fingerprint)
	}
	var classes []string
	for _, fingerprint := range fingerprints {
		classes = append(classes, fingerprint)
		for _, gpu := range w.GPUs {
			classes = append(classes, fingerprint+"-"+gpu)
		}
	}
	return classes
}

// Status is the state of a cluster.
type Status struct {
	Workers []Worker `json:"workers"`
	// Queued counts the pending and running probes.
	Queued     uint64 `json:"queued"`
	CacheBytes int64  `json:"cache_bytes"`
	BlobBytes  uint64 `json:"blob_bytes"`
	// WorkerTimeout is the time without a heartbeat after which a worker is considered lost.
	WorkerTimeout time.Duration `json:"worker_timeout_ns"`
}

// heartbeatsPerTimeout is the number of heartbeats that a worker sends within one WorkerTimeout.
const heartbeatsPerTimeout = 5

type announcement struct {
	Worker  Worker `json:"Worker"`
	HasLeft bool   `json:"Left"`
}

// A recordsRequest is one of Get, List and Put on the shared cache.
type recordsRequest struct {
	Get  string            `json:"Get"`
	List string            `json:"List"`
	Put  map[string][]byte `json:"Put"`
}

// An assignment holds everything that a worker needs to run one probe. Project, Repro and Packs are blob hashes.
type assignment struct {
	Probe   probe.Probe `json:"Probe"`
	Class   string      `json:"Class"`
	Project string      `json:"Parcel"`
	// ProjectID is the Project of the run's first assignment. A later Project differs only by having more Contents.
	ProjectID string   `json:"ProjectID,omitempty"`
	Repro     string   `json:"Repro"` // blob hash of the files of Probe.Repro
	Packs     []string `json:"Packs"` // git packs that together hold Probe.Revision
	Tools     []string `json:"Tools"`
	// Order, if set, requests a build of the compiler whose source is the project, instead of the probe's steps.
	Order *built.BuildRequest `json:"CompilerOrder,omitempty"`
	// Compiler, if set, is a built compiler that the probe uses. Class is then that of the release that supplies its
	// missing components.
	Compiler *built.Record `json:"Compiler,omitempty"`
}

// A stage is the state of a task on a worker.
type stage string

const (
	stageClaiming  stage = "taking"
	stageRunning   stage = "working"
	stageRequeuing stage = "returning" // the task was preempted, or its worker is shutting down
	stageDone      stage = "done"
)

// A report is a message from a worker to a run about one task.
type report struct {
	Task    string `json:"Task"`
	Worker  string `json:"Worker"`
	Stage   stage  `json:"Stage"`
	Sandbox bool   `json:"Sandbox"`

	Outcome   *probe.Outcome `json:"Outcome"`
	Reads     probe.Reads    `json:"Reads"`
	Error     string         `json:"Error"`
	Exhausted bool           `json:"Exhausted"`
	// Compiler is the result of an assignment that requests a compiler build.
	Compiler *built.Record `json:"Compiler,omitempty"`
	// Retry is true if Error is transient.
	Retry bool `json:"Again"`
}

// A reportReply is the run's response to a report.
type reportReply struct {
	// IsActive is false if the task is finished or cancelled. IsAssignedElsewhere is true if another worker must run
	// it.
	IsActive            bool        `json:"Wanted"`
	IsAssignedElsewhere bool        `json:"Taken"`
	Needed              bool        `json:"Needed"` // true if the probe's priority is above Speculative
	Assignment          *assignment `json:"Order"`
}
