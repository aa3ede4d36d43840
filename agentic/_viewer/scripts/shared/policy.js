// Forbids any further script, even one with the page's nonce. Every page imports this module first.
// A browser loads all of a page's modules before it runs any, so they are not affected.

const policy = document.createElement("meta");
policy.httpEquiv = "Content-Security-Policy";
policy.content = "script-src 'none'";
document.head.append(policy);
