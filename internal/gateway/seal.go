package gateway

import (
	"crypto/aes"
	"crypto/cipher"
	"crypto/rand"
	"encoding/base64"
	"strings"

	"github.com/tidwall/gjson"

	"github.com/tollhouse/tollhouse/internal/turn"
)

// sealMark begins a signature that carries the reasoning which it was made for.
// A provider refuses signed reasoning that has changed, and the client must not
// show what was masked in it. So the original travels encrypted in the
// signature, and any replica can put it back. Every body is searched for it,
// which a rare first byte makes quick.
const sealMark = "~tollhouse-sealed:"

var processSecret = rand.Text()

// sealer is keyed by the client's key for the provider, which comes with each
// request and which no reader of a reply has. Without one, only this process can open a seal.
func (k sender) sealer() cipher.AEAD {
	key := turn.DigestOf("reasoning", k.key)
	if k.keyless() {
		key = turn.DigestOf("reasoning", k.key, processSecret)
	}
	// These fail only for a key or a block of another size.
	block, _ := aes.NewCipher(key[:])
	aead, _ := cipher.NewGCMWithRandomNonce(block)
	return aead
}

// seal returns the signature that the client gets for a part of the reasoning.
func (x *exchange) seal(part int64, signature string) string {
	written, shown := x.reply.Reasoning().Texts(part)
	if written == shown || signature == "" {
		return signature
	}
	sealed := x.client.sealer().Seal(nil, nil, []byte(written), []byte(shown))
	return sealMark + base64.StdEncoding.EncodeToString(sealed) + ":" + signature
}

// unseal gives a request's reasoning its own signatures and words again. Under
// another key, or if the client changed them, the words stay as they are.
func (k sender) unseal(body string) string {
	if !strings.Contains(body, sealMark) {
		return body
	}
	doc, root := parse(body)
	for _, message := range root.list("messages") {
		for _, at := range append(reasoningLists(message), reasoningList{path: "content"}) {
			if list := message.Get(at.path); list.IsArray() {
				for _, block := range doc.list(list) {
					k.unsealBlock(doc, block)
				}
			}
		}
	}
	return doc.edited()
}

func (k sender) unsealBlock(doc *document, block gjson.Result) {
	signature, words := block.Get("signature"), block.Get(reasoningField(block))
	rest, sealed := strings.CutPrefix(signature.Str, sealMark)
	if !sealed {
		return
	}
	encoded, own, _ := strings.Cut(rest, ":")
	doc.retext(signature, own)
	data, _ := base64.StdEncoding.DecodeString(encoded) // What is damaged does not open.
	if written, err := k.sealer().Open(nil, nil, data, []byte(textOf(words))); err == nil {
		doc.retext(words, string(written))
	}
}
