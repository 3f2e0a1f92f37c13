package bot

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"time"

	"github.com/rbisect/rbisect/internal/triage/tracker"
)

// maxAttempts limits the runs of a job that repeatedly gets tracker errors or crashes the bot.
const maxAttempts = 5

// A scheduler selects jobs fairly, so that a busy repository cannot starve the others.
type scheduler struct {
	// runningIssues lists the issues that have a running job.
	runningIssues []tracker.Ref
	// lastStart maps each repository to the value of startCount, from 1, when its latest job started.
	lastStart  map[string]int
	startCount int
}

// startNextJob returns the oldest due job of the repository with the fewest running jobs, and marks it as running. A
// tie selects the repository whose latest job started earliest. Two jobs of one issue never run concurrently. It
// returns nil if no job can start.
func (s *scheduler) startNextJob(oldestFirst []*job, isDue func(*job) bool) *job {
	due := slices.DeleteFunc(slices.Clone(oldestFirst), func(j *job) bool {
		return !isDue(j) || slices.Contains(s.runningIssues, j.Event.Ref)
	})
	if len(due) == 0 {
		return nil
	}
	runningCount := map[string]int{}
	for _, ref := range s.runningIssues {
		runningCount[ref.Repo]++
	}
	j := slices.MinFunc(due, func(a, b *job) int {
		repoA, repoB := a.Event.Repo, b.Event.Repo
		return cmp.Or(runningCount[repoA]-runningCount[repoB], s.lastStart[repoA]-s.lastStart[repoB])
	})
	s.startCount++
	s.runningIssues, s.lastStart[j.Event.Repo] = append(s.runningIssues, j.Event.Ref), s.startCount
	return j
}

func (s *scheduler) finishJob(ref tracker.Ref) {
	s.runningIssues = slices.DeleteFunc(s.runningIssues, func(other tracker.Ref) bool { return other == ref })
}

// runJobs runs jobs and retests when they are due, until ctx is done or a job cannot be stored.
func (b *Bot) runJobs(ctx context.Context, jobs jobStore, jobAdded <-chan struct{}) (err error) {
	type result struct {
		ref tracker.Ref
		err error
	}
	ctx, stop := context.WithCancel(ctx)
	defer stop()
	s, results := &scheduler{lastStart: map[string]int{}}, make(chan result)
	for ctx.Err() == nil && err == nil {
		var storedJobs []*job
		for storedJobs, err = jobs.listJobs(); err == nil && len(s.runningIssues) < max(1, b.MaxConcurrentJobs); {
			j, run := b.selectWork(s, storedJobs)
			if j == nil {
				break
			}
			go func() { results <- result{j.Event.Ref, run(ctx, j, jobs)} }()
			storedJobs = slices.DeleteFunc(storedJobs, func(other *job) bool { return other == j })
		}
		select {
		case r := <-results:
			s.finishJob(r.ref)
			err = errors.Join(err, r.err)
		case <-ctx.Done():
		case <-jobAdded:
		case <-time.After(time.Second):
		}
	}
	stop()
	for range s.runningIssues {
		err = errors.Join(err, (<-results).err)
	}
	return err
}

// selectWork returns a due job and the function that runs it, or a nil job. Commands take precedence over retests.
func (b *Bot) selectWork(s *scheduler, storedJobs []*job) (*job, func(context.Context, *job, jobStore) error) {
	if j := s.startNextJob(storedJobs, func(j *job) bool { return !j.Done && time.Now().After(j.NotBefore) }); j != nil {
		return j, b.runJob
	}
	needsRetest := func(j *job) bool {
		return j.Watch != nil && b.RetestInterval > 0 && time.Since(j.Watch.Tested) > b.RetestInterval
	}
	return s.startNextJob(storedJobs, needsRetest), b.runRetest
}

// runJob makes one attempt at j, and stores the result.
func (b *Bot) runJob(ctx context.Context, j *job, jobs jobStore) (err error) {
	j.AttemptCount++
	j.Done = j.AttemptCount > maxAttempts
	if !j.Done {
		if err := b.saveJob(j); err != nil {
			return err
		}
		_, err = b.processJob(ctx, j)
		j.Done, j.NotBefore = err == nil, time.Now().Add(time.Second<<(2*j.AttemptCount))
	}
	if ctx.Err() != nil && !j.Done {
		j.AttemptCount, j.NotBefore = j.AttemptCount-1, time.Time{}
	}
	b.Log.Info("job", "job", j.Key, "done", j.Done, "tries", j.AttemptCount, "error", err)
	return b.saveWithWatch(j, jobs)
}

// saveWithWatch stores j. If j.Watch is set, it clears Watch in the issue's other jobs, so that the issue is retested
// only once.
func (b *Bot) saveWithWatch(j *job, jobs jobStore) error {
	if err := b.saveJob(j); err != nil || j.Watch == nil {
		return err
	}
	storedJobs, err := jobs.listJobs()
	for _, other := range storedJobs {
		if other.Key != j.Key && other.Watch != nil && other.Event.Ref == j.Event.Ref {
			other.Watch = nil
			err = errors.Join(err, b.saveJob(other))
		}
	}
	return err
}

func (b *Bot) runRetest(ctx context.Context, j *job, _ jobStore) error {
	j.Watch.Tested = time.Now()
	b.Log.Info("retest", "job", j.Key, "error", b.retestIssue(ctx, j))
	return b.saveJob(j)
}
