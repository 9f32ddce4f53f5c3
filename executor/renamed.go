package executor

import "context"

// Depot is BlobStore.
type Depot = BlobStore

// Salvage is UploadLeftovers.
func (e *Executor) Salvage(ctx context.Context, blobs BlobStore) error {
	return e.UploadLeftovers(ctx, blobs)
}
