/** Material for MkDocs's observable, which emits after each page load. */
declare const document$: {
  subscribe(callback: (document: Document) => void): { unsubscribe(): void };
};
