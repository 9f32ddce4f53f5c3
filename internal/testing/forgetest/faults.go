package forgetest

import "sync/atomic"

// faults are a double's switches.
type faults struct {
	down, refuseFetches, dropCommentReply, muted, demoted atomic.Bool
	limitedCalls                                          atomic.Int64
}

func (f *faults) SetDown(down bool)         { f.down.Store(down) }
func (f *faults) RateLimit(calls int)       { f.limitedCalls.Store(int64(calls)) }
func (f *faults) DropNextCommentReply()     { f.dropCommentReply.Store(true) }
func (f *faults) RefuseFetches(refuse bool) { f.refuseFetches.Store(refuse) }
func (f *faults) MuteWebhooks(mute bool)    { f.muted.Store(mute) }
func (f *faults) DemoteBot()                { f.demoted.Store(true) }
