package pluginhost

import (
	"cmp"
	"context"

	"github.com/rbisect/rbisect/internal/wire"
	"github.com/rbisect/rbisect/plugins"
)

// historyService serves a library's History to a plugin.
type historyService struct {
	wire.UnimplementedHistoryServer
	history plugins.History
}

func (s historyService) Describe(_ context.Context, request *wire.CommitName) (*wire.Revision, error) {
	if err := checkCommits(request.GetCommit()); err != nil {
		return nil, err
	}
	revision, err := s.history.Describe(request.GetCommit())
	return wire.Encode[*wire.Revision](revision), err
}

func (s historyService) Parents(_ context.Context, request *wire.CommitName) (*wire.CommitNames, error) {
	if err := checkCommits(request.GetCommit()); err != nil {
		return nil, err
	}
	parents, err := s.history.Parents(request.GetCommit())
	return &wire.CommitNames{Commits: parents}, err
}

func (s historyService) Path(_ context.Context, request *wire.Span) (*wire.CommitNames, error) {
	if err := checkCommits(request.GetBase(), request.GetTip()); err != nil {
		return nil, err
	}
	commits, err := s.history.Path(request.GetBase(), request.GetTip())
	return &wire.CommitNames{Commits: commits}, err
}

func (s historyService) MergeBase(_ context.Context, request *wire.MergeBaseRequest) (*wire.CommitName, error) {
	if err := checkCommits(request.GetA(), request.GetB()); err != nil {
		return nil, err
	}
	commit, err := s.history.MergeBase(request.GetA(), request.GetB())
	return &wire.CommitName{Commit: commit}, err
}

func (s historyService) Between(_ context.Context, request *wire.Span) (*wire.CommitNames, error) {
	if err := checkCommits(request.GetBase(), request.GetTip()); err != nil {
		return nil, err
	}
	commits, err := s.history.Between(request.GetBase(), request.GetTip())
	return &wire.CommitNames{Commits: commits}, err
}

func (s historyService) Mentioning(_ context.Context, request *wire.MentioningRequest) (*wire.TouchingResponse, error) {
	if err := checkCommits(request.GetBase(), request.GetTip()); err != nil {
		return nil, err
	}
	touches, err := s.history.FindTouches(request.GetBase(), request.GetTip(), request.GetFiles(), request.GetTexts())
	return &wire.TouchingResponse{Touches: wire.MapSlice(touches, wire.Encode[*wire.Touch])}, err
}

func (s historyService) Blame(_ context.Context, request *wire.BlameRequest) (*wire.CommitName, error) {
	if err := checkCommits(request.GetBase(), request.GetTip()); err != nil {
		return nil, err
	}
	commit, err := s.history.Blame(request.GetBase(), request.GetTip(), request.GetFile(), int(request.GetLine()))
	return &wire.CommitName{Commit: commit}, err
}

func (s historyService) Diff(_ context.Context, request *wire.DiffRequest) (*wire.Edits, error) {
	if err := checkCommits(request.GetFrom(), request.GetTo()); err != nil {
		return nil, err
	}
	edits, err := s.history.Diff(request.GetFrom(), request.GetTo())
	return &wire.Edits{Edits: wire.MapSlice(edits, wire.Encode[*wire.Edit])}, err
}

func (s historyService) Split(_ context.Context, request *wire.Edit) (*wire.Edits, error) {
	if err := checkEdits(request); err != nil {
		return nil, err
	}
	edits, err := s.history.Split(wire.Decode[plugins.Edit](request))
	return &wire.Edits{Edits: wire.MapSlice(edits, wire.Encode[*wire.Edit])}, err
}

func (s historyService) Show(_ context.Context, request *wire.Edit) (*wire.ShowResponse, error) {
	if err := checkEdits(request); err != nil {
		return nil, err
	}
	hunks, err := s.history.Show(wire.Decode[plugins.Edit](request))
	return &wire.ShowResponse{Hunks: wire.MapSlice(hunks, wire.Encode[*wire.Hunk])}, err
}

func (s historyService) Lines(_ context.Context, request *wire.Edits) (*wire.LinesResponse, error) {
	if err := checkEdits(request.GetEdits()...); err != nil {
		return nil, err
	}
	removedLines, addedLines, err := s.history.ListChangedLines(decodeEdits(request.GetEdits()))
	return &wire.LinesResponse{Removed: removedLines, Added: addedLines}, err
}

func (s historyService) Apply(_ context.Context, request *wire.EditRequest) (*wire.CommitName, error) {
	if err := cmp.Or(checkCommits(request.GetCommit()), checkEdits(request.GetEdits()...)); err != nil {
		return nil, err
	}
	childCommit, err := s.history.Apply(request.GetCommit(), decodeEdits(request.GetEdits()))
	return &wire.CommitName{Commit: childCommit}, err
}

func (s historyService) Revert(_ context.Context, request *wire.EditRequest) (*wire.CommitName, error) {
	if err := cmp.Or(checkCommits(request.GetCommit()), checkEdits(request.GetEdits()...)); err != nil {
		return nil, err
	}
	childCommit, err := s.history.Revert(request.GetCommit(), decodeEdits(request.GetEdits()))
	return &wire.CommitName{Commit: childCommit}, err
}

func (s historyService) Submodule(_ context.Context, request *wire.SubmoduleRequest) (*wire.SubmoduleResponse, error) {
	if err := checkCommits(request.GetCommit()); err != nil {
		return nil, err
	}
	path, innerPath, err := s.history.FindSubmodule(request.GetCommit(), request.GetFile())
	return &wire.SubmoduleResponse{Path: path, Inner: innerPath}, err
}

func (s historyService) WithSubmodule(_ context.Context, request *wire.WithSubmoduleRequest) (*wire.CommitName, error) {
	if err := checkCommits(request.GetCommit(), request.GetInner()); err != nil {
		return nil, err
	}
	childCommit, err := s.history.UpdateSubmodule(request.GetCommit(), request.GetPath(), request.GetInner())
	return &wire.CommitName{Commit: childCommit}, err
}

func decodeEdits(edits []*wire.Edit) []plugins.Edit {
	return wire.MapSlice(edits, wire.Decode[plugins.Edit])
}
