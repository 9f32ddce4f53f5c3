package terragrunt

import (
	"crypto/sha256"
	"sync"

	"github.com/hashicorp/golang-lru/v2/simplelru"
	"github.com/zclconf/go-cty/cty"
)

// A syntax tree takes some tens of times the memory of its source.
const (
	maxCachedDocuments = 32 << 10
	maxCachedSource    = 8 << 20
)

type cacheKey struct {
	id string
	as format
}

// cache keeps the documents that were used last.
type cache struct {
	mu        sync.Mutex
	documents *simplelru.LRU[cacheKey, *document]
	size      int
}

func newCache() *cache {
	c := &cache{}
	// The only error is for a size that is not positive.
	c.documents, _ = simplelru.NewLRU(maxCachedDocuments, func(_ cacheKey, doc *document) { c.size -= doc.size })
	return c
}

func (c *cache) get(key cacheKey) (*document, bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.documents.Get(key)
}

func (c *cache) put(key cacheKey, doc *document) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.documents.Remove(key)
	c.documents.Add(key, doc)
	for c.size += doc.size; c.size > maxCachedSource; {
		c.documents.RemoveOldest()
	}
}

func (c *cache) document(files Files, key cacheKey) (*document, error) {
	if doc, ok := c.get(key); ok {
		return doc, nil
	}
	source, err := files.Read(key.id)
	if err != nil {
		return nil, err
	}
	doc := parse(source, key.as)
	c.put(key, doc)
	return doc, nil
}

// decoded remembers a decoder's result, since many units decode one shared file.
func (c *cache) decoded(text cty.Value, as format, decode func([]cty.Value) (cty.Value, error)) (cty.Value, error) {
	digest := sha256.Sum256([]byte(text.AsString()))
	key := cacheKey{string(digest[:]), as}
	if doc, ok := c.get(key); ok {
		return doc.value, nil
	}
	value, err := decode([]cty.Value{text})
	if err == nil {
		c.put(key, &document{value: value, size: len(text.AsString())})
	}
	return value, err
}
